//! What a dataset is read as: its format, its types, and the settings of text.

use arrow_schema::Field;
use colfmt_common::format::Format;
use colfmt_table::format::TableFormat;

use super::{Dataset, OpenOptions};
use crate::Note;

impl OpenOptions {
    /// The format of text or Arrow IPC whose name does not say it.
    pub fn format(mut self, format: Format) -> Self {
        self.formats.format = Some(format);
        self
    }

    /// Gives a column, a field (`user.zip`) or a partition key the type and the extension type of
    /// `field`, in any format. `*` stands for all other columns. A value that the type would change
    /// is an error. With the cargo feature `text`, any value can become text.
    ///
    /// ```
    /// use colfmt::arrow_schema::{DataType, Field};
    ///
    /// let options = colfmt::OpenOptions::new().types([("id", Field::new("", DataType::UInt8, true))]);
    /// assert_eq!(options.open("samples/shards")?.take(&[7])?["id"].data_type(), &DataType::UInt8);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    pub fn types(mut self, types: impl IntoIterator<Item = (impl Into<String>, Field)>) -> Self {
        let stated = &mut self.settings.retyping.types;
        stated.extend(types.into_iter().map(|(path, field)| (path.into(), field)));
        if stated.is_empty() { self } else { self.with_stated_casts() }
    }

    /// Stated types allow more casts than the union of files needs.
    pub(super) fn with_stated_casts(mut self) -> Self {
        self.formats.has_stated_casts = true;
        #[cfg(feature = "text")]
        {
            self.settings.retyping.cast = crate::format::cast_with_text;
        }
        self
    }

    /// How CSV and JSON Lines are read. Other formats pass over it; to refuse that, use
    /// [`TextOptions::check_format`](crate::format::TextOptions::check_format).
    ///
    /// ```
    /// use colfmt::format::{Format, TextOptions};
    ///
    /// let options = colfmt::OpenOptions::new().format(Format::Csv).text(TextOptions::new().null("NA"));
    /// let dataset = options.open(colfmt::Bytes::from("price\n5\nNA\n"))?;
    /// assert_eq!(dataset.take(&[0, 1])?["price"].null_count(), 1);
    /// # Ok::<(), colfmt::Error>(())
    /// ```
    #[cfg(feature = "text")]
    pub fn text(mut self, options: crate::format::TextOptions) -> Self {
        self.formats.text = options;
        self
    }

    /// Reads text in the types of `destination`, the table or folder that its rows are for. A
    /// folder's type gives way to a value that it cannot hold. `renames` are the pairs of
    /// [`WriteOptions::rename`](crate::WriteOptions::rename), if any.
    #[cfg(feature = "text")]
    pub fn types_of(
        mut self,
        destination: &Dataset,
        renames: &[(String, String)],
    ) -> crate::Result<Self> {
        let is_folder = destination.version().is_none();
        let mut expected = Vec::new();
        for field in destination.schema()?.fields() {
            // A column of text without values may only have got that type for want of any.
            if is_folder && field.data_type().is_string() {
                let has_value = colfmt_expr::Column::named(field.name()).is_not_null();
                if !destination.scan().filter(has_value).limit(1).count().is_ok_and(|rows| rows > 0)
                {
                    continue;
                }
            }
            let old_name = renames.iter().find(|(_, new)| new == field.name()).map(|(old, _)| old);
            expected.push(Field::clone(field).with_name(old_name.unwrap_or(field.name())));
        }
        self.formats.expected = expected.into();
        self.formats.may_widen = is_folder;
        Ok(self)
    }
}

impl Dataset {
    /// The format of its first file.
    pub fn format(&self) -> Format {
        let named = self.files().next().and_then(Format::of_name);
        match &self.0.batch_files {
            Some(files) => files.rows.format,
            None if self.is_served() => Format::ArrowStream,
            None if let Some(table) = self.0.files.only_table().and_then(|it| it.files()) => {
                match table.identity.format {
                    TableFormat::Delta => Format::Delta,
                    _ => Format::Parquet,
                }
            }
            None if self.version().is_some() || named == Some(Format::Lance) => Format::Lance,
            None => Format::Parquet,
        }
    }

    /// What was skipped, renamed or kept as text in CSV or JSON Lines, each with the option that
    /// would change that.
    pub fn notes(&self) -> &[Note] {
        self.0.batch_files.as_ref().map_or(&[], |files| &files.rows.notes)
    }
}
