"""One configured run: its settings, its directory, and the policy that it keeps."""
