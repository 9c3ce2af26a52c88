//! An Arrow-native reader and writer of Parquet and Lance.
