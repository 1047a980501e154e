"""Numbers and verdicts from a trace: what a profiler reports, and what to try next."""
