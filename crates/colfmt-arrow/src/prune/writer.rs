//! Which program wrote a file, by its footer's `created_by`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Program {
    Arrow2,
    ArrowCpp,
    ArrowGo,
    ClickHouse,
    Colfmt,
    Cudf,
    DataFusion,
    DuckDb,
    Fastparquet,
    Hyparquet,
    Impala,
    ParquetGo,
    ParquetJava,
    ParquetNet,
    ParquetRs,
    Polars,
    /// The earliest parquet-java, and cuDF before 24.02.
    Unnamed,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Writer {
    pub program: Program,
    /// Major and minor. `None` sorts first, so a release that does not tell has every fault.
    pub version: Option<[u32; 2]>,
}

impl Writer {
    /// From text such as `parquet-mr version 1.8.1 (build 4aba4da)`.
    pub fn parse(created_by: &str) -> Self {
        use Program::*;
        let mut words = created_by.split_ascii_whitespace();
        let program = match words.next().unwrap_or_default() {
            "" => Unnamed,
            "Arrow2" => Arrow2,
            // The first name ended at 1.5, and the second began at Arrow's 4.0.
            "parquet-cpp" | "parquet-cpp-arrow" => ArrowCpp,
            "parquet-go" => ArrowGo,
            "ClickHouse" => ClickHouse,
            "colfmt" => Colfmt,
            "cudf" => Cudf,
            "datafusion" => DataFusion,
            "DuckDB" => DuckDb,
            name if name.starts_with("fastparquet") => Fastparquet,
            "hyparquet" => Hyparquet,
            "impala" => Impala,
            // The first had no release but 0.0.0.
            "github.com/segmentio/parquet-go" | "github.com/parquet-go/parquet-go" => ParquetGo,
            "parquet-mr" => ParquetJava,
            "Parquet.Net" => ParquetNet,
            "parquet-rs" => ParquetRs,
            "Polars" => Polars,
            _ => Other,
        };
        let version = words.skip_while(|&word| word != "version").nth(1).and_then(|version| {
            let mut numbers = version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit());
            Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
        });
        Self { program, version }
    }

    pub fn is_before(self, version: [u32; 2]) -> bool {
        self.version < Some(version)
    }

    /// Whether it is among `releases`, each of which is a program from some version on.
    pub fn is_among(self, releases: &[(Program, [u32; 2])]) -> bool {
        releases.iter().any(|&(program, first)| self.program == program && !self.is_before(first))
    }
}

#[cfg(test)]
mod tests {
    use Program::*;

    use super::*;

    #[test]
    fn the_whole_name_and_two_numbers_count() {
        for (created_by, program, version) in [
            ("parquet-mr version 1.8.1 (build 4aba4da)", ParquetJava, Some([1, 8])),
            ("parquet-mr-trino version 483 (build n/a)", Other, None),
            ("parquet-cpp version 1.5.1-SNAPSHOT", ArrowCpp, Some([1, 5])),
            ("DuckDB version v2.0.1 (build 8d78114e90)", DuckDb, Some([2, 0])),
            ("Polars (python) version 2.2.0 (build 08b2814)", Polars, Some([2, 2])),
            ("github.com/parquet-go/parquet-go version 0.25.1(build )", ParquetGo, Some([0, 25])),
            ("cudf version 24.02.00", Cudf, Some([24, 2])),
            ("Polars", Polars, None),
            ("", Unnamed, None),
        ] {
            assert_eq!(Writer::parse(created_by), Writer { program, version }, "{created_by}");
        }
    }
}
