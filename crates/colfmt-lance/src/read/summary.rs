//! The sizes and encodings of columns, from their metadata alone.

use std::sync::Arc;

use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_scan::summary::{
    ChunkSummary, ColumnSummary, FileSummary, PageSummary, RowGroupSummary, StorageStats,
    SummaryOptions, member_path,
};

use super::file::StoredPage;
use super::values::fixed_width;
use super::{Columns, FileReader};
use crate::proto::arrays::{self, ArrayEncoding};
use crate::proto::layouts::{CodecKind, LayoutKind, OptionalCodec, PageLayout};
use crate::proto::parse;
use crate::{Field, FileVersion, Schema};

impl Columns {
    /// The summary of these files, which hold the fields of `schema` for the rows of `group`.
    pub fn summary(
        &self,
        schema: &Schema,
        group: RowGroupSummary,
        detail: &SummaryOptions,
    ) -> Result<FileSummary> {
        let mut summarizer = Summarizer { columns: self, detail, group };
        let columns =
            schema.fields.iter().map(|field| summarizer.column(field, field.name.clone()));
        let columns = columns.collect::<Result<_>>()?;
        let version = self.files.first().map(|file| format!(" {}", file.version()));
        Ok(FileSummary {
            format: format!("Lance{}", version.unwrap_or_default()),
            files: self.files.len() as u64,
            bytes: self.files.iter().map(|file| file.input.size()).sum(),
            footer_bytes: self.files.iter().map(|file| file.metadata_bytes).sum(),
            columns,
            groups: vec![summarizer.group],
            ..FileSummary::default()
        })
    }
}

impl Field {
    /// It and the items of any lists that it is, the outermost first.
    fn with_items(&self) -> impl Iterator<Item = &Field> {
        std::iter::successors(Some(self), |field| match &field.children[..] {
            [item] if field.logical_type != "struct" => Some(item),
            _ => None,
        })
    }

    /// The fields that a dotted path can name within it, and that are stored apart.
    pub fn members(&self) -> &[Field] {
        let item = self.with_items().last().unwrap_or(self);
        if item.owns_column() { &[] } else { &item.children }
    }
}

struct Summarizer<'a> {
    columns: &'a Columns,
    detail: &'a SummaryOptions,
    group: RowGroupSummary,
}

impl Summarizer<'_> {
    fn column(&mut self, field: &Field, path: String) -> Result<ColumnSummary> {
        let (mut usage, mut pages) = (StorageStats::default(), Vec::new());
        let is_wanted = self.detail.chunks && self.detail.covers(&path);
        // In version 2.0, the offsets of a list have a column too.
        for (file, column) in field.with_items().filter_map(|part| self.columns.find(part)) {
            let locate =
                |error: colfmt_common::Error| error.with_file(file.name()).with_column(&path);
            for page in file.pages(column).map_err(locate)? {
                let page = summarize_page(file, page, &mut usage)
                    .map_err(|e| locate(page.locate_error(e)))?;
                pages.extend((is_wanted && self.detail.pages).then_some(page));
            }
            usage.chunks = 1;
            // Only the descriptors tell whose a blob is, unless there is no other claimant.
            if field.is_blob() && file.schema().walk().filter(|any| any.is_blob()).count() == 1 {
                usage.bytes = usage.bytes.saturating_add(file.bytes_outside_pages());
            }
        }
        let arrow = Arc::new(field.to_arrow());
        let rows = self.group.rows + self.group.deleted_rows;
        let is_bits = matches!(arrow.data_type(), DataType::Null | DataType::Boolean);
        // Within a list, the metadata does not tell how many values there are.
        let is_by_row = !is_bits && !field.is_blob() && path == field.name;
        let width = fixed_width(arrow.data_type()).filter(|_| is_by_row);
        usage.uncompressed_bytes = width.map(|width| rows.saturating_mul(width as u64));
        self.group.bytes = self.group.bytes.saturating_add(usage.bytes);
        if is_wanted && usage.chunks > 0 {
            let (column, usage) = (path.clone(), usage.clone());
            self.group.chunks.push(ChunkSummary { column, usage, pages });
        }
        let members = field.members().iter();
        let members =
            members.map(|field| self.column(field, member_path(Some(&path), &field.name)));
        Ok(ColumnSummary { field: arrow, usage, members: members.collect::<Result<_>>()? })
    }
}

/// Describes a page, and counts it into `usage`.
fn summarize_page(
    file: &FileReader,
    page: &StoredPage,
    usage: &mut StorageStats,
) -> Result<PageSummary> {
    let (mut names, bytes) = (EncodingNames::default(), page.encoding.clone());
    let kind = if file.version() == FileVersion::V2_0 {
        names.of_array(&parse(bytes, "a page's encoding")?);
        "array"
    } else {
        names.of_layout(&parse(bytes, "a page's layout")?)
    };
    let encoding = names.encodings.join("+");
    usage.bytes = usage.bytes.saturating_add(page.bytes());
    usage.encodings.extend(names.encodings.into_iter().map(str::to_owned));
    usage.codecs.extend(names.codecs);
    Ok(PageSummary {
        offset: page.buffers.first().map(|buffer| buffer.start),
        kind,
        encoding,
        values: page.rows.len() as u64,
        bytes: page.bytes(),
        ..PageSummary::default()
    })
}

/// What a page's values go through, the outermost first.
#[derive(Default)]
struct EncodingNames {
    encodings: Vec<&'static str>,
    codecs: Vec<String>,
}

impl EncodingNames {
    /// Returns the name of the layout.
    fn of_layout(&mut self, page: &PageLayout) -> &'static str {
        match &page.layout {
            Some(LayoutKind::MiniBlock(layout)) => {
                self.encodings.extend(layout.dictionary.is_some().then_some("dictionary"));
                self.of_codec(&layout.values);
                "mini-block"
            }
            Some(LayoutKind::FullZip(layout)) => {
                self.of_codec(&layout.values);
                "full-zip"
            }
            Some(LayoutKind::Constant(_)) => {
                self.encodings.push("constant");
                "constant"
            }
            Some(LayoutKind::Blob(_)) => {
                self.encodings.push("blob");
                "blob"
            }
            None => "unknown",
        }
    }

    fn of_codec(&mut self, codec: &OptionalCodec) {
        let name = match codec.as_ref().and_then(|codec| codec.kind.as_ref()) {
            Some(CodecKind::General(general)) => {
                let scheme = general.compression.as_ref().map_or(0, |c| c.scheme);
                let name = ["unknown", "lz4", "zstd"].get(scheme as usize).unwrap_or(&"unknown");
                self.codecs.push((*name).to_owned());
                return self.of_codec(&general.inner);
            }
            Some(CodecKind::FixedSizeList(list)) => return self.of_codec(&list.items),
            Some(CodecKind::Flat(_)) => "flat",
            Some(CodecKind::Variable(_)) => "variable",
            Some(CodecKind::Constant(_)) => "constant",
            Some(CodecKind::OutOfLineBitpacking(_) | CodecKind::InlineBitpacking(_)) => {
                "bit-packed"
            }
            Some(CodecKind::Fsst(_)) => "fsst",
            Some(CodecKind::RunLength(_)) => "run-length",
            Some(CodecKind::ByteStreamSplit(_)) => "byte-stream-split",
            Some(CodecKind::PackedStruct(_) | CodecKind::VariablePackedStruct(_)) => "packed",
            None => "unknown",
        };
        self.encodings.push(name);
    }

    fn of_array(&mut self, array: &ArrayEncoding) {
        use arrays::ArrayEncodingKind::*;
        let (name, inner) = match &array.kind {
            Some(Flat(flat)) => {
                self.codecs.extend(flat.compression.as_ref().map(|c| c.scheme.clone()));
                (Some("flat"), &None)
            }
            Some(Nullable(nullable)) => match (&nullable.no_nulls, &nullable.some_nulls) {
                (Some(all), _) => (None, &all.values),
                (_, Some(some)) => (None, &some.values),
                _ => (Some("constant"), &None),
            },
            Some(FixedSizeList(list)) => (None, &list.items),
            Some(FixedSizeBinary(binary)) => (None, &binary.bytes),
            Some(List(list)) => (None, &list.ends),
            Some(Binary(binary)) => (Some("variable"), &binary.bytes),
            Some(Dictionary(_)) => (Some("dictionary"), &None),
            Some(Fsst(_)) => (Some("fsst"), &None),
            Some(PackedStruct(_)) => (Some("packed"), &None),
            // The page of a struct, which has no values.
            None => (None, &None),
        };
        self.encodings.extend(name);
        inner.iter().for_each(|inner| self.of_array(inner));
    }
}
