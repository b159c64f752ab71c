//! The benchmarks are in `benches/` (criterion) and `process/` (whole programs).
