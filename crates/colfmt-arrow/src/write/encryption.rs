//! How a file is to be encrypted, and the keys that it gets.

use std::collections::HashMap;

use arrow_schema::Schema;
use bytes::Bytes;
use colfmt_common::encryption::{Key, KeyMaterialFile, Keyring};
use colfmt_common::metadata::GeoMetadata;
use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Hint, Result};
use colfmt_core::encryption::{Algorithm, ColumnKey, CryptoMetadata, FileEncryptor};

use super::ParquetOptions;
use super::column::{Column, covers};
use super::variant::with_layouts;

/// Which keys encrypt which parts of a Parquet file. It holds only their names.
///
/// With only a footer key, that encrypts everything. Once any column has a key, the columns that
/// have none are **not encrypted**.
///
/// ```
/// # use colfmt_arrow::write::Encryption;
/// let settings = Encryption::new("main").column_key("pii", ["name", "address.street"]);
/// assert!(settings.columns().eq(["name", "address.street"]));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Encryption {
    footer_key: String,
    column_keys: Vec<(String, Vec<String>)>,
    plaintext_footer: bool,
    algorithm: Algorithm,
    aad_prefix: Option<Bytes>,
    store_aad_prefix: bool,
    double_wrapping: bool,
    internal_key_material: bool,
    data_key_bits: usize,
}

impl Encryption {
    /// The name of the footer's key, or of the master key that wraps it.
    pub fn new(footer_key: impl Into<String>) -> Self {
        Self {
            footer_key: footer_key.into(),
            column_keys: Vec::new(),
            plaintext_footer: false,
            algorithm: Algorithm::default(),
            aad_prefix: None,
            store_aad_prefix: true,
            double_wrapping: true,
            internal_key_material: true,
            data_key_bits: 128,
        }
    }

    /// Encrypts these columns, and all fields in them, with the key of this name.
    pub fn column_key(
        mut self,
        key: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.column_keys.push((key.into(), columns.into_iter().map(Into::into).collect()));
        self
    }

    /// Whether the footer is only signed. Anyone can then read the schema and the plain columns.
    pub fn plaintext_footer(self, plaintext_footer: bool) -> Self {
        Self { plaintext_footer, ..self }
    }

    /// How the pages are encrypted; by default with GCM.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// A name that readers can ask for, so that no other file passes for this one.
    pub fn aad_prefix(self, prefix: impl AsRef<[u8]>) -> Self {
        Self { aad_prefix: Some(Bytes::copy_from_slice(prefix.as_ref())), ..self }
    }

    /// Whether the file stores its AAD prefix, as is the default. Otherwise readers must know it.
    pub fn store_aad_prefix(self, store_aad_prefix: bool) -> Self {
        Self { store_aad_prefix, ..self }
    }

    /// Whether a key service wraps one key for all files, as is the default, or each file's own.
    pub fn double_wrapping(self, double_wrapping: bool) -> Self {
        Self { double_wrapping, ..self }
    }

    /// Whether wrapped keys are in the footer, as is the default, or in a file beside it.
    pub fn internal_key_material(self, internal_key_material: bool) -> Self {
        Self { internal_key_material, ..self }
    }

    /// The length of the keys that a key service wraps: 128, which is the default, 192 or 256.
    pub fn data_key_bits(self, data_key_bits: usize) -> Self {
        Self { data_key_bits, ..self }
    }

    /// The columns that have been given a key.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.column_keys.iter().flat_map(|(_, columns)| columns)
    }

    /// The AAD prefix, if the readers of the file must know it.
    pub fn unstored_aad_prefix(&self) -> Option<&[u8]> {
        self.aad_prefix.as_deref().filter(|_| !self.store_aad_prefix)
    }

    /// Whether wrapped keys go to a file beside the Parquet file.
    pub fn has_external_key_material(&self) -> bool {
        !self.internal_key_material
    }

    /// Whether the Variant at this path may be shredded. That puts its keys in the schema, which
    /// must then be as secret as its values. And external key material is stored before any row.
    pub(super) fn allows_shredding(&self, variant: &str) -> bool {
        let is_in_same_column = |name: &String| name.split('.').next() == variant.split('.').next();
        let is_schema_hidden = match self.column_keys.is_empty() {
            true => !self.plaintext_footer,
            false => !self.columns().any(is_in_same_column),
        };
        is_schema_hidden && self.internal_key_material
    }

    /// The name of each leaf's key, if it has one. A leaf is also named by its `stored` path.
    fn key_names(&self, columns: &[Column], stored: &[Vec<&str>]) -> Result<Vec<Option<&str>>> {
        if self.column_keys.is_empty() {
            return Ok(vec![Some(&self.footer_key); columns.len()]);
        }
        if self.column_keys.iter().any(|(_, columns)| columns.is_empty()) {
            return Err(Error::invalid("a column key is given no column"));
        }
        let paths = || columns.iter().map(|column| column.leaf_path.path.as_str());
        let stored: Vec<String> = stored.iter().map(|path| path.join(".")).collect();
        let mut names = vec![None; columns.len()];
        for (key, name) in
            self.column_keys.iter().flat_map(|(k, all)| all.iter().map(move |n| (k, n)))
        {
            let is_named =
                |(path, stored): (&str, &String)| covers(name, path) || covers(name, stored);
            let mut leaves =
                paths().zip(&stored).map(is_named).zip(&mut names).filter(|it| it.0).peekable();
            leaves
                .peek()
                .ok_or_else(|| unknown_column(name, paths(), None).context("encrypting"))?;
            if leaves.any(|(_, slot)| slot.replace(key.as_str()).is_some_and(|old| old != key)) {
                return Err(Error::invalid("it is given two keys").with_column(name));
            }
        }
        Ok(names)
    }
}

/// The keys of a new file, and its external key material if it has any.
pub fn choose_keys(
    settings: &Encryption,
    options: &ParquetOptions,
    schema: &Schema,
    columns: &[Column],
    stored_paths: &[Vec<&str>],
) -> Result<(FileEncryptor, Option<KeyMaterialFile>)> {
    if !settings.store_aad_prefix && settings.aad_prefix.as_ref().is_none_or(Bytes::is_empty) {
        return Err(Error::invalid("there is no AAD prefix to leave out of the file"));
    }
    let names = settings.key_names(columns, stored_paths)?;
    check_coverings(schema, columns, &names)?;
    check_variants(schema, columns, &names)?;
    let mut source = KeySource {
        settings,
        keyring: &options.keyring,
        external: settings.has_external_key_material().then(KeyMaterialFile::default),
        suffix: &options.key_reference_suffix,
    };
    let (footer_key, key_metadata) = source.key(&settings.footer_key, true)?;
    let mut by_name = HashMap::from([(settings.footer_key.as_str(), ColumnKey::Footer)]);
    for (name, _) in &settings.column_keys {
        if !by_name.contains_key(name.as_str()) {
            let (key, metadata) = source.key(name, false)?;
            by_name.insert(name, ColumnKey::Own(key, metadata));
        }
    }
    let key_of = |name: Option<&str>| name.map_or(ColumnKey::None, |name| by_name[name].clone());
    let metadata = CryptoMetadata {
        algorithm: settings.algorithm,
        aad_prefix: settings.aad_prefix.clone().filter(|prefix| !prefix.is_empty()),
        supply_aad_prefix: !settings.store_aad_prefix,
        key_metadata,
        ..CryptoMetadata::default()
    };
    let columns = names.into_iter().map(key_of).collect();
    let encryptor = FileEncryptor::new(metadata, footer_key, settings.plaintext_footer, columns)?;
    Ok((encryptor, source.external))
}

/// A GeoParquet covering has the bounds of each geometry, and so all of a point.
fn check_coverings(schema: &Schema, columns: &[Column], keys: &[Option<&str>]) -> Result<()> {
    let geo = GeoMetadata::of(schema.metadata());
    let leaves = || columns.iter().map(|column| &column.leaf_path).zip(keys);
    for (leaf, _) in leaves().filter(|(_, key)| key.is_some()) {
        let field = schema.field(leaf.steps[0].index);
        let covering = geo.column(Some(field.name()), field).and_then(|it| it.covering);
        for path in covering.iter().flatten().map(|path| path.join(".")) {
            if leaves().any(|(other, key)| key.is_none() && other.path == path) {
                let cause =
                    format_args!("it has the bounds of {}, so it needs a key too", field.name());
                return Err(Error::invalid(cause).with_column(path));
            }
        }
    }
    Ok(())
}

/// A Variant's keys are in one of its parts, and its values in the others.
fn check_variants(schema: &Schema, columns: &[Column], keys: &[Option<&str>]) -> Result<()> {
    let mut check = |path: &str| {
        let parts = columns.iter().zip(keys).filter(|(it, _)| covers(path, &it.leaf_path.path));
        let has_key: Vec<bool> = parts.map(|(_, key)| key.is_some()).collect();
        if has_key.contains(&true) && has_key.contains(&false) {
            let cause = "a Variant is encrypted as a whole; give the key to it, not to its parts";
            return Err(Error::invalid(cause).with_column(path));
        }
        Ok(colfmt_variant::storage())
    };
    with_layouts(schema.fields(), &mut check).map(drop)
}

struct KeySource<'a> {
    settings: &'a Encryption,
    keyring: &'a Keyring,
    external: Option<KeyMaterialFile>,
    suffix: &'a str,
}

impl KeySource<'_> {
    /// The key of this `name`, or a new one that the master key of that name wraps, with the
    /// metadata by which readers find it.
    fn key(&mut self, name: &str, is_footer_key: bool) -> Result<(Key, Bytes)> {
        if let Some(key) = self.keyring.named(name.as_bytes())? {
            if self.external.is_some() {
                let error = Error::invalid("only keys that a key service wraps have key material");
                return Err(error.with_hint(Hint::new("leave out", "internal_key_material")));
            }
            return Ok((key, Bytes::copy_from_slice(name.as_bytes())));
        }
        let key = Key::generate(self.settings.data_key_bits)?;
        let material =
            self.keyring.wrap(&key, name, is_footer_key, self.settings.double_wrapping)?;
        let metadata = match &mut self.external {
            Some(file) => file.add(&material, self.suffix)?,
            None => material.into_metadata()?,
        };
        Ok((key, metadata.into()))
    }
}
