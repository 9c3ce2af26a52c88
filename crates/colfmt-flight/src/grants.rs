//! What each token may do.
//!
//! ```toml
//! [[grant]]
//! name = "analysts"
//! token_sha256 = "…"
//! tables = ["staff"]
//! columns = ["id", "code"]
//! rows = "team = 'data'"
//! ```

use std::collections::HashSet;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use colfmt::{Error, Filter, Result};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::folder::short_name;
use crate::token::{Sha256, fingerprint};

const ALL_TABLES: &str = "*";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    grant: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    token_sha256: String,
    tables: Vec<String>,
    columns: Option<Vec<String>>,
    rows: Option<String>,
    #[serde(default)]
    write: bool,
    #[serde(default)]
    history: bool,
}

#[derive(Debug, Default)]
pub struct Grant {
    /// What the log calls it.
    pub name: String,
    token: Sha256,
    tables: Vec<String>,
    pub columns: Option<Vec<String>>,
    pub rows: Option<Filter>,
    pub write: bool,
    pub history: bool,
    /// The same for all grants that show the same columns and rows.
    pub scope: u64,
}

/// A token that the server knows.
pub struct Caller {
    pub token: Sha256,
    /// Whether the server knows no other.
    pub is_alone: bool,
    grants: Vec<Arc<Grant>>,
}

pub struct Grants(Vec<Arc<Grant>>);

impl Grants {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let document: Document = toml::from_str(text).map_err(|error| {
            // The error's own text would repeat the line, where someone may have pasted a token.
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            Error::invalid(error.message()).context(format!("line {}", before.split('\n').count()))
        })?;
        let mut granted = HashSet::new();
        let mut grants = Vec::new();
        for (entry, number) in document.grant.into_iter().zip(1..) {
            let place = format!("grant {number}");
            let grant = Grant::new(entry, &place).map_err(|error| error.context(&place))?;
            let is_repeated = |table: &&String| !granted.insert((grant.token, (*table).clone()));
            if let Some(table) = grant.tables.iter().find(is_repeated) {
                let cause = format_args!("its token already has a grant for {table:?}");
                return Err(Error::invalid(cause).context(place));
            }
            grants.push(Arc::new(grant));
        }
        Ok(Self(grants))
    }

    /// The caller whose token has this hash. Every grant is compared, each in constant time.
    pub fn caller(&self, token: &Sha256) -> Option<Caller> {
        let own = self.0.iter().filter(|grant| grant.token[..].ct_eq(token).into());
        let grants: Vec<_> = own.cloned().collect();
        let is_alone = grants.len() == self.0.len();
        (!grants.is_empty()).then_some(Caller { token: *token, is_alone, grants })
    }
}

impl Grant {
    fn new(entry: Entry, default_name: &str) -> Result<Self> {
        let Entry { name, token_sha256, tables, columns, rows, write, history } = entry;
        let mut token = Sha256::default();
        hex::decode_to_slice(token_sha256.trim(), &mut token).map_err(|_| {
            Error::invalid("token_sha256 is the token's hash, in 64 hexadecimal digits")
        })?;
        let is_glob = |name: &&String| name.strip_suffix("/*").unwrap_or(name).contains('*');
        if let Some(glob) = tables.iter().filter(|name| *name != ALL_TABLES).find(is_glob) {
            let advice = r#"name each table, all in a folder with "folder/*", or all with "*""#;
            return Err(Error::invalid(format_args!("tables has {glob:?}; {advice}")));
        }
        if columns.iter().flatten().any(|name| name == "*") {
            return Err(Error::invalid("to grant all columns, leave `columns` out"));
        }
        let scope = fingerprint(&(&columns, &rows));
        let rows = rows.as_deref().map(Filter::parse).transpose();
        let rows = rows.map_err(|error| error.context("rows"))?;
        let name = name.unwrap_or_else(|| default_name.to_owned());
        Ok(Self { name, token, tables, columns, rows, write, history, scope })
    }

    /// Whether it hides any columns or rows.
    pub fn is_restricted(&self) -> bool {
        self.columns.is_some() || self.rows.is_some()
    }

    /// Whether its rows depend on the time, as with `now()`.
    pub fn reads_clock(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.clone().at_time(UNIX_EPOCH) != *rows)
    }
}

impl Caller {
    /// Whoever reaches a server that has no grants file.
    pub fn anonymous() -> Self {
        let tables = vec![ALL_TABLES.to_owned()];
        let grant = Grant { name: "anonymous".into(), tables, history: true, ..Grant::default() };
        Self { token: Sha256::default(), is_alone: true, grants: vec![Arc::new(grant)] }
    }

    /// The grant that names `table`, or else the one for all tables in the nearest folder above it.
    pub fn grant_for(&self, table: &str) -> Option<&Arc<Grant>> {
        let naming =
            |name: &str| self.grants.iter().find(|it| it.tables.iter().any(|it| it == name));
        naming(table).or_else(|| {
            let folders = table.rmatch_indices('/').map(|(slash, _)| table.split_at(slash + 1));
            let ((folder, rest), all) = (folders.chain([("", table)]))
                .find_map(|split| Some((split, naming(&format!("{}{ALL_TABLES}", split.0))?)))?;
            let others = self.grants.iter().filter(|it| !Arc::ptr_eq(it, all));
            let mut named =
                others.flat_map(|it| &it.tables).filter_map(|it| it.strip_prefix(folder));
            (!named.any(|name| may_share_rows(name, rest))).then_some(all)
        })
    }

    /// Whether it may have a grant for a table in this top-level `folder`.
    pub fn may_see_into(&self, folder: &str) -> bool {
        let mut names = self.grants.iter().flat_map(|grant| &grant.tables);
        names.any(|it| it == ALL_TABLES || it.split_once('/').is_some_and(|it| it.0 == folder))
    }

    /// The names of all its grants.
    pub fn name(&self) -> String {
        Vec::from_iter(self.grants.iter().map(|grant| grant.name.as_str())).join(", ")
    }
}

/// `staff` becomes `staff.lance` once there is a `staff.parquet`. And a folder may be read as plain
/// files once the table in it has lost its log, or hold a table that links those files.
fn may_share_rows(a: &str, b: &str) -> bool {
    let is_alias = |(a, b)| [a, short_name(a)].iter().any(|it| [b, short_name(b)].contains(it));
    a.split('/').zip(b.split('/')).all(is_alias)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(rest: &str) -> String {
        format!("[[grant]]\ntoken_sha256 = \"{}\"\n{rest}\n", "AB".repeat(32))
    }

    fn refusal(text: &str) -> String {
        Grants::parse(text).err().unwrap().to_string()
    }

    #[test]
    fn a_grant_that_names_a_table_goes_before_the_one_for_all() {
        let text = grant("tables = ['*']") + &grant("tables = ['staff']\ncolumns = ['id']");
        let grants = Grants::parse(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        let caller = grants.caller(&[0xab; 32]).unwrap();
        assert!(caller.grant_for("staff").unwrap().is_restricted());
        assert!(!caller.grant_for("other").unwrap().is_restricted());
        assert!(
            caller.grant_for("staff/part-0").is_none() && caller.grant_for("a/staff").is_some()
        );
        assert!(grants.caller(&[0xac; 32]).is_none());
    }

    #[test]
    fn the_nearest_folder_counts_and_none_leads_around_another_grant() {
        let named = |name: &str| grant(&format!("name = '{name}'\ntables = ['{name}']"));
        let grants = Grants::parse(&["*", "hr/*", "hr/pay/staff"].map(named).concat()).unwrap();
        let caller = grants.caller(&[0xab; 32]).unwrap();
        for (table, expected) in [
            ("hr/pay/staff", Some("hr/pay/staff")),
            ("hr/pay/other", Some("hr/*")),
            ("hrx/a", Some("*")),
            ("hr/pay/staff.lance", None),
            ("hr/pay", None),
            ("hr", None),
        ] {
            assert_eq!(caller.grant_for(table).map(|it| &*it.name), expected, "{table}");
        }
    }

    #[test]
    fn mistakes_are_refused_with_their_place() {
        for (text, expected) in [
            (grant("tables = []\ncolums = ['id']"), "line 4: unknown field `colums`"),
            ("[[grants]]".into(), "unknown field `grants`"),
            (grant(""), "missing field `tables`"),
            (grant("tables = ['a*']"), "grant 1: tables has \"a*\""),
            (grant("tables = []\ncolumns = ['*']"), "leave `columns` out"),
            (grant("tables = []\nrows = 'a ='"), "grant 1: rows: "),
            (grant("tables = []\nrows = ''"), "grant 1: rows: "),
            (grant("tables = ['a']").repeat(2), "grant 2: its token already has a grant"),
        ] {
            assert!(refusal(&text).contains(expected), "{}", refusal(&text));
        }
    }

    #[test]
    fn a_pasted_token_is_not_repeated() {
        for line in ["token = 'hunter2'", "token_sha256 = 'hunter2'", "token_sha256 = hunter2"] {
            assert!(!refusal(&format!("[[grant]]\ntables = []\n{line}")).contains("hunter2"));
        }
    }

    #[test]
    fn a_filter_with_now_reads_the_clock() {
        for (rows, expected) in [("at > now()", true), ("day = current_date", true), ("a", false)] {
            let grants = Grants::parse(&grant(&format!("tables = []\nrows = '{rows}'"))).unwrap();
            assert_eq!(grants.0[0].reads_clock(), expected, "{rows}");
        }
    }
}
