//! Parquet column chunks into Arrow buffers, and back.
