import csv
from pathlib import Path

import numpy as np
import pytest
from deap import tools
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import deap_policy as dp
from tests.helpers import cartpole

CLEAN = "gen,evals,avg,steps\n0,50,-1.5,1200\n1,50,2.25e-05,2400\n"


def test_the_csv_is_flushed_as_the_run_goes_and_loads_back():
    toolbox, seen = cartpole(), []
    stats = tools.MultiStatistics(size=tools.Statistics(len))
    stats.register("avg", np.mean)
    callbacks = [
        dp.LogbookWriter("log.csv"),
        lambda *_: seen.append(len(dp.load_logbook("log.csv"))),
    ]
    _, logbook = dp.eaSimple(
        toolbox.population(6), toolbox, 0.5, 0.5, 2, stats, callbacks=callbacks
    )
    loaded = dp.load_logbook("log.csv")
    assert seen == [1, 2, 3]
    assert [row | {"seconds": 0} for row in loaded] == [row | {"seconds": 0} for row in logbook]
    assert loaded.chapters["size"] == logbook.chapters["size"]


def test_text_stays_text():
    logbook = tools.Logbook()
    row = {"gen": 0, "=name": "=1+1", "b": "007", "c": "nan", "d": 'a,"b"\nc', "e": "'", "f": "é"}
    logbook.record(**row, pair=np.array([1.5, 2]))
    dp.save_logbook(logbook, "log.csv")
    with Path("log.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith("=") for cells in csv.reader(file) for cell in cells)
    [loaded] = dp.load_logbook("log.csv")
    assert loaded.pop("pair").tolist() == [1.5, 2]
    assert loaded == row


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ",").replace("e-", "E-"),
        CLEAN.replace(",", "\t"),
        "My run,,,\n\n" + CLEAN.replace("\n", ",,\n") + ",,,\n",
        '"Gen", "evals", "AVG", "steps"\n"0","50.0","-1.5","1.2E+03"\n1, 50, 2.25e-05, 2400',
    ],
)
def test_a_csv_saved_by_a_spreadsheet_reads_the_same(text):
    Path("log.csv").write_bytes(text.encode())
    assert dp.load_logbook("log.csv").select("gen", "avg", "steps") == (
        [0, 1],
        [-1.5, 2.25e-5],
        [1200, 2400],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1200", '"1,200"').encode(), "line 2: steps is '1,200'"),
        (CLEAN.replace(",", ";").replace("1200", "1.000").encode(), "line 2: steps"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN[:-10].encode(), "line 3 has 3 cells"),
        ((CLEAN + "Total,100,,\n").encode(), "line 4: gen"),
        (b"a,b\n1,2\n", "no header row"),
    ],
)
def test_an_ambiguous_csv_gets_the_cause(content, cause):
    Path("log.csv").write_bytes(content)
    with pytest.raises(dp.UsageError, match=cause):
        dp.load_logbook("log.csv")


def test_tensorboard_reads_the_events():
    toolbox, writer = cartpole(), dp.TensorBoardWriter("events")
    _, logbook = dp.eaSimple(toolbox.population(6), toolbox, 0.5, 0.5, 2, callbacks=[writer])
    found = EventAccumulator("events").Reload().Scalars("avg")
    assert [event.value for event in found] == pytest.approx(logbook.select("avg"))
