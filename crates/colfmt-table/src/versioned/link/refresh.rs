//! Linking a table to its sources, and making it follow them. The first is the second from nothing.

use std::path::PathBuf;
use std::sync::Arc;

use colfmt_common::{Error, Result, metadata};
use colfmt_lance::Schema;

use super::columns::{ColumnFollower, adopt_ids};
use super::files::FileFollower;
use super::losses::refusal;
use super::mapping::to_stored;
use super::materialize::copy_columns;
use super::places::Places;
use super::read::INT96_UNITS;
use super::survey::{PARQUET, Survey, Surveyor};
use crate::open::{OpenSettings, Opener};
use crate::versioned::commit::PendingCommit;
use crate::versioned::fragment::TableFragment;
use crate::versioned::link_messages::{Link, Relink, Source};
use crate::versioned::messages::{Fragment, Operation};
use crate::versioned::store::TableStore;
use crate::versioned::table_schema::TableSchema;
use crate::versioned::table_version::TableVersion;
use crate::versioned::write::already_exists;

/// The settings of a refresh.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RefreshOptions {
    force: bool,
    touched: bool,
    sources: Vec<PathBuf>,
}

impl RefreshOptions {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to go on although deletions or added values are lost, or a source has no files.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// Whether files that have a new time were only touched, copied or restored. Those that have
    /// their old size and hashes then keep their deletions and added columns.
    pub fn touched(self, touched: bool) -> Self {
        Self { touched, ..self }
    }

    /// The sources to follow from now on: where the old ones have moved to, or an Iceberg table's
    /// newer metadata file. By default they stay.
    pub fn sources(self, sources: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { sources: sources.into_iter().map(Into::into).collect(), ..self }
    }
}

/// The report of a refresh. Later releases may add fields to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefreshSummary {
    /// The version that it made, or the latest one if there was nothing to follow.
    pub version: u64,
    /// The files that came in. One that was changed in place counts as removed too.
    pub files_added: u64,
    /// The files that left.
    pub files_removed: u64,
    /// The rows that came in.
    pub rows_added: u64,
    /// The rows that left with their files, or that the source has deleted.
    pub rows_removed: u64,
    /// The dotted paths of the columns and fields that are new.
    pub columns_added: Vec<String>,
    /// Those that the source has dropped.
    pub columns_removed: Vec<String>,
    /// Those that have another name or type now.
    pub columns_changed: Vec<String>,
}

impl TableStore {
    /// Makes a table whose first version has the files of `sources`, which `settings` opens.
    pub fn link(&self, sources: &[PathBuf], settings: &OpenSettings) -> Result<RefreshSummary> {
        if sources.is_empty() {
            return Err(Error::invalid("a linked table needs at least one source"));
        }
        if self.is_table()? {
            return Err(already_exists());
        }
        self.check_vacant()?;
        let base = TableVersion::empty(self)?;
        let mut pending = PendingCommit::new(&base)?;
        pending.label = Some("link");
        follow(base, pending, &RefreshOptions::new().sources(sources), settings)
    }

    /// Makes a version that follows the table's sources, unless the latest does.
    pub fn refresh(&self, options: &RefreshOptions) -> Result<RefreshSummary> {
        self.session.revisions().forget();
        let (base, pending) = self.begin()?;
        let link = link_of(&base)?;
        #[cfg(feature = "iceberg")]
        if let ([source], []) = (&link.sources[..], &options.sources[..]) {
            let place = Places::new(self)?.locate(&source.path)?;
            crate::iceberg::check_is_newest(&place, &self.session)?;
        }
        let digits = link.int96_digits;
        let settings = OpenSettings {
            session: self.session.clone(),
            limits: self.limits,
            int96_unit: INT96_UNITS.iter().find(|it| Some(it.0) == digits).map(|it| it.1),
            ..OpenSettings::default()
        };
        follow(base, pending, options, &settings)
    }
}

fn link_of(table: &TableVersion) -> Result<&Link> {
    let cause = "it has no source to follow: it was not made by `link`, or it has since been \
                 overwritten, or changed by pylance";
    table.manifest().link.as_ref().ok_or_else(|| Error::invalid(cause))
}

fn follow(
    base: TableVersion,
    pending: PendingCommit,
    options: &RefreshOptions,
    settings: &OpenSettings,
) -> Result<RefreshSummary> {
    let places = Places::new(base.store())?;
    let named = places.sources(&options.sources)?;
    let is_first = base.version() == 0;
    let mut surveyed: Option<(u64, Survey)> = None;
    let mut summary = RefreshSummary::default();
    let version = pending.commit(base, |table, pending| {
        let link = match table.version() {
            0 => Link::default(),
            _ if is_first => return Err(already_exists()),
            _ => link_of(table)?.clone(),
        };
        let sources = if named.is_empty() { link.sources.clone() } else { named.clone() };
        // Another refresh may have seen a later state of the source, which this must not undo.
        let survey = match &mut surveyed {
            Some((after, survey)) if *after == link.refreshed => survey,
            stale => {
                let opener = Opener::new(settings.clone());
                let survey = Surveyor { table, places: &places, opener }.survey(&sources)?;
                &mut stale.insert((link.refreshed, survey)).1
            }
        };
        let refresh = Refresh { table, survey, places: &places, options, settings };
        let relink;
        (relink, summary) = refresh.plan(link, sources, pending)?;
        Ok(relink.map(|relink| Operation::Relink(relink.into())))
    })?;
    Ok(RefreshSummary { version: version.version(), ..summary })
}

struct Refresh<'a> {
    table: &'a TableVersion,
    survey: &'a Survey,
    places: &'a Places,
    options: &'a RefreshOptions,
    settings: &'a OpenSettings,
}

impl Refresh<'_> {
    fn plan(
        &self,
        mut link: Link,
        sources: Vec<Source>,
        pending: &mut PendingCommit,
    ) -> Result<(Option<Relink>, RefreshSummary)> {
        let Self { table, survey, places, options, .. } = *self;
        let (store, manifest) = (table.store(), table.manifest());
        self.check_source(&link)?;
        link.sources = sources;
        let (mut columns, renamed) = self.follow_members(&mut link)?;
        let mut schema = renamed.clone();
        let retyped = columns.follow_types(&mut schema.fields, &mut link.columns)?;
        link.next_field_id = columns.next_id;
        let next = TableSchema::linked(store, schema, Some(&link));

        let mut files =
            FileFollower::new(table, &link, survey, places).follow(&next, options.touched)?;
        for (path, field) in &columns.removed {
            let loss = format!(
                "the source has dropped {path:?}, so the table's own values of it would be lost"
            );
            files.losses.extend(files.fragments.iter().any(|it| it.holds(field)).then_some(loss));
        }
        match files.unreachable {
            _ if options.force => {}
            Some(error) => return Err(error),
            None if files.losses.is_empty() => {}
            None => return Err(refusal(&files.losses, files.has_look_alike)),
        }
        link.released = files.released;
        if survey.columns.is_some() {
            link.table_id.clone_from(&survey.table_id);
        }
        let renamed = TableSchema::new(store, renamed);
        for position in retyped {
            self.copy_retyped(&mut files.fragments, &renamed, &next, position, pending)?;
        }
        pending.write_all(files.deletions.0)?;

        let (fragments, fields) = (files.fragments, next.schema.to_messages());
        let rows: u64 = fragments.iter().map(Fragment::live_rows).sum();
        let summary = RefreshSummary {
            version: table.version(),
            files_added: files.files_added,
            files_removed: files.files_removed,
            rows_added: files.rows_added,
            rows_removed: (table.rows() + files.rows_added).saturating_sub(rows),
            columns_added: columns.added,
            columns_removed: columns.removed.into_iter().map(|(path, _)| path).collect(),
            columns_changed: columns.changed,
        };
        let is_same_link =
            |old: &Link| *old == Link { next_field_id: old.next_field_id, ..link.clone() };
        if (&fragments, &fields) == (&manifest.fragments, &manifest.fields)
            && manifest.link.as_ref().is_some_and(is_same_link)
        {
            return Ok((None, summary));
        }
        link.refreshed = table.version() + 1;
        link.source_version = survey.source_version;
        let schema_metadata = next.schema.metadata.clone();
        Ok((Some(Relink { fragments, fields, schema_metadata, link: Some(link) }), summary))
    }

    fn check_source(&self, link: &Link) -> Result<()> {
        let Survey { format, columns, missing, .. } = self.survey;
        // A source that has just been named must be there.
        if let Some((_, error)) = missing.first().filter(|_| !self.options.sources.is_empty()) {
            return Err(error.clone());
        }
        let Some((schema, _)) = columns else { return Ok(()) };
        // Without its log, a table's folder would also give the rows that it has deleted.
        if self.options.sources.is_empty() && *format != link.format {
            return Err(Error::invalid(format_args!(
                "its source was {}, and is now {format}; to follow that, name the source again",
                link.format
            )));
        }
        metadata::check_crs(schema, self.table.arrow_schema(), "the table")
    }

    /// The table's columns with the source's new names and members, but not yet its new types.
    fn follow_members(&self, link: &mut Link) -> Result<(ColumnFollower, Schema)> {
        let Self { table, survey, .. } = *self;
        let is_first = table.version() == 0;
        let next_id = table.manifest().next_field_id();
        let mut follower = ColumnFollower::new(next_id, is_first, survey.format != PARQUET);
        let mut schema = table.schema().clone();
        let Some((arrow, mapped)) = &survey.columns else { return Ok((follower, schema)) };
        link.format = survey.format.to_owned();
        link.ignores_case = survey.ignores_case;
        link.int96_digits =
            INT96_UNITS.iter().find(|it| Some(it.1) == survey.int96_unit).map(|it| it.0);

        let source = Schema::from_arrow(&metadata::with_fields(arrow, arrow.fields().clone()))?;
        let mut incoming = Vec::new();
        for (field, mapped) in source.fields.into_iter().zip(mapped) {
            let mut column = to_stored(&field, mapped)?;
            column.is_cast = self.settings.retyping.states(&field.name);
            column.is_numeric_key = survey.numeric_keys.contains(&field.name);
            incoming.push((field, column));
        }
        if link.table_id != survey.table_id {
            adopt_ids(&mut link.columns, incoming.iter().map(|(field, column)| (field, column)));
        }
        follower.follow_members(&mut schema.fields, &mut link.columns, incoming, "")?;
        if schema.fields.is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        if is_first {
            schema.metadata = source.metadata;
        }
        Ok((follower, schema))
    }

    /// Writes the column at `position` again in its new type, where the table's own files have it.
    fn copy_retyped(
        &self,
        fragments: &mut [Fragment],
        before: &Arc<TableSchema>,
        after: &TableSchema,
        position: usize,
        pending: &mut PendingCommit,
    ) -> Result<()> {
        let schema =
            Schema { fields: vec![after.schema.fields[position].clone()], ..<_>::default() };
        for entry in fragments.iter_mut().filter(|it| it.holds(&before.schema.fields[position])) {
            // Its deletion file may be one that is yet to be written.
            let deletions =
                self.table.manifest().fragment(entry.id).and_then(|old| old.deletions.clone());
            let own = Fragment { link: None, deletions, ..entry.clone() };
            let fragment = TableFragment::new(before.clone(), own);
            let version = self.table.file_version()?;
            let copy =
                copy_columns(&fragment, &[position], &schema, version, pending, &mut |_| Ok(()));
            entry.files.push(copy.map_err(|it| it.context("the source has changed its type"))?);
        }
        Ok(())
    }
}
