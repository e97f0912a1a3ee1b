"""The C functions that a header may need. `$` stands for the header's own prefix."""

FUNCTIONS = {
    "standardise": """
static inline void $_standardise(int size, const float *offset, const float *scale,
    const float *in, float *out)
{
    for (int i = 0; i < size; i++) out[i] = (in[i] - offset[i]) * scale[i];
}""",
    "dense": """
static inline void $_dense(int inputs, int outputs, const float *weight, const float *bias,
    const float *in, float *out)
{
    for (int i = 0; i < outputs; i++) {
        float total = bias ? bias[i] : 0.0f;
        for (int k = 0; k < inputs; k++) total += *weight++ * in[k];
        out[i] = total;
    }
}""",
    "relu": """
static inline void $_relu(int size, float *values)
{
    for (int i = 0; i < size; i++) values[i] = values[i] < 0.0f ? 0.0f : values[i];
}""",
    "tanh": """
static inline void $_tanh(int size, float *values)
{
    for (int i = 0; i < size; i++) values[i] = tanhf(values[i]);
}""",
    "sigmoid": """
static inline float $_sigmoid(float value)
{
    return 0.5f + 0.5f * tanhf(0.5f * value);
}""",
    "gru": """
/* x and h are what the input and the hidden state add to each gate. */
static inline void $_gru(int size, const float *x, const float *h, float *hidden)
{
    for (int i = 0; i < size; i++) {
        float reset = $_sigmoid(x[i] + h[i]);
        float update = $_sigmoid(x[size + i] + h[size + i]);
        float fresh = tanhf(x[2 * size + i] + reset * h[2 * size + i]);
        hidden[i] = fresh + update * (hidden[i] - fresh);
    }
}""",
    "lstm": """
/* x and h are what the input and the hidden state add to each gate. */
static inline void $_lstm(int size, const float *x, const float *h, float *hidden, float *memory)
{
    for (int i = 0; i < size; i++) {
        float input = $_sigmoid(x[i] + h[i]);
        float forget = $_sigmoid(x[size + i] + h[size + i]);
        float fresh = tanhf(x[2 * size + i] + h[2 * size + i]);
        float output = $_sigmoid(x[3 * size + i] + h[3 * size + i]);
        memory[i] = forget * memory[i] + input * fresh;
        hidden[i] = output * tanhf(memory[i]);
    }
}""",
    "best": """
static inline int $_best(int size, const float *scores)
{
    int best = 0;
    for (int i = 1; i < size; i++) best = scores[i] > scores[best] ? i : best;
    return best;
}""",
    "best_allowed": """
static inline int $_best_allowed(int size, const float *scores, const unsigned char *mask)
{
    int best = 0;
    for (int i = 1; i < size; i++)
        if (mask[i] && (!mask[best] || scores[i] > scores[best])) best = i;
    return best;
}""",
    "clip": """
static inline float $_clip(float value, float low, float high)
{
    return fminf(fmaxf(value, low), high);
}""",
}
