//! The source of an upsert, which tells a value that a file or a record leaves out from a null.

use std::path::PathBuf;

use arrow_schema::Fields;
use colfmt::Result;
use colfmt::internal::{marked_batches, united_schema, widen_and_mark};
use colfmt_common::given::with_given;
use colfmt_common::metadata::{RowChange, check_crs};

use super::{Sequence, Source, Sources, ipc};

impl Sources {
    /// [`Self::open_for`], with a column that marks what each row gives wherever rows may differ.
    pub fn open_marked(&mut self, columns: Fields) -> Result<Source> {
        self.text.marks_given = true;
        let dataset = match self.open_for(columns)? {
            Source::Dataset(dataset) => dataset,
            sequence => return Ok(sequence),
        };
        let files: Vec<_> = dataset.files().map(String::from).collect();
        let batches = marked_batches(&dataset.scan())?;
        Ok(Source::Sequence(Sequence {
            name: Sequence::name_of(&files),
            files,
            rows: Some(dataset.num_rows()?),
            schema: batches.schema(),
            numeric_keys: Vec::new(),
            batches: Box::new(batches.map(|batch| Ok(batch?))),
        }))
    }
}

/// IPC streams as one, with the columns of all.
pub fn open_ipc(paths: &[PathBuf]) -> Result<Sequence> {
    if paths.len() == 1 {
        return ipc::open(paths);
    }
    let open = |path: &PathBuf| Ok(ipc::open_one(path)?.labelled(RowChange::Added));
    let streams: Vec<_> = paths.iter().map(open).collect::<Result<_>>()?;
    for stream in &streams {
        let checked = check_crs(&stream.schema, &streams[0].schema, &streams[0].name);
        checked.map_err(|error| error.with_file(&stream.name))?;
    }
    let files: Vec<_> = streams.iter().map(|stream| stream.name.clone()).collect();
    let united = united_schema(&streams.iter().map(|it| it.schema.clone()).collect::<Vec<_>>())?;
    let schema = with_given(&united);
    let batches = streams.into_iter().flat_map(|stream| stream.batches);
    let batches = Box::new(batches.map(move |batch| widen_and_mark(batch?, &united)));
    let name = Sequence::name_of(&files);
    Ok(Sequence { name, files, rows: None, schema, numeric_keys: Vec::new(), batches })
}
