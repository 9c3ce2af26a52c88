//! A filter that is bound to a schema.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::Schema;
use colfmt_common::{Error, Result};
use foldhash::{HashMap, HashSet};

use super::column_comparison::ColumnComparison;
use super::condition::{Condition, DictionaryCache};
use super::kernels::uniform;
use super::operand::{Operand, Origin, Values, position_of};

/// A [`Filter`](super::Filter) that is bound to a schema.
///
/// A dataset binds it once, then for each fragment applies [`Self::with_constants`] (before the
/// file is opened) and [`Self::for_schema`] (after). Either may leave a [`Self::constant`].
#[derive(Clone)]
pub struct Predicate {
    /// None is `Constant(true)`.
    pub(crate) conjuncts: Vec<Conjunct>,
}

/// All that a matching row must satisfy in one set of columns.
#[derive(Clone)]
pub struct Conjunct {
    /// The test.
    pub node: FilterNode,
    /// Shared by all fragments.
    pub selectivity: Arc<Selectivity>,
}

/// The rows that a conjunct has been tested on so far, and how many of them passed.
#[derive(Default)]
pub struct Selectivity {
    /// The rows that were tested.
    pub tested: AtomicU64,
    /// Those of them that passed.
    pub passed: AtomicU64,
}

/// A test that is true or not true of each row.
#[derive(Clone)]
pub enum FilterNode {
    /// The same for every row.
    Constant(bool),
    /// A test of one column.
    Condition(Condition),
    /// A comparison of two columns.
    Comparison(ColumnComparison),
    /// At least two links, none of them constant or a chain of the same kind.
    Chain(Junction, Vec<FilterNode>),
}

/// How the links of a chain are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Junction {
    /// All must be true.
    And,
    /// One must be true.
    Or,
}

impl Junction {
    /// The value of one link that settles the whole chain.
    pub fn decisive(self) -> bool {
        self == Self::Or
    }

    /// De Morgan's laws.
    pub(crate) fn negated_if(self, negated: bool) -> Self {
        if (self == Self::And) != negated { Self::And } else { Self::Or }
    }
}

impl Predicate {
    /// What a row must satisfy, all of it. There are none if every row matches.
    pub fn conjuncts(&self) -> &[Conjunct] {
        &self.conjuncts
    }

    pub(crate) fn new(root: FilterNode) -> Self {
        let links = match root {
            FilterNode::Chain(Junction::And, links) => links,
            other => vec![other],
        };
        let (mut groups, mut group_of) = (Vec::<Vec<FilterNode>>::new(), HashMap::default());
        for link in links {
            let mut operands: Vec<_> = link.operands().into_iter().map(Arc::as_ptr).collect();
            operands.sort_unstable();
            let group = *group_of.entry(operands).or_insert(groups.len());
            groups.resize_with(group_of.len(), Vec::new);
            groups[group].push(link);
        }
        let conjunct = |group| Conjunct {
            node: FilterNode::chain(Junction::And, group),
            selectivity: Arc::default(),
        };
        Self::from_conjuncts(groups.into_iter().map(conjunct).collect())
    }

    fn from_conjuncts(mut conjuncts: Vec<Conjunct>) -> Self {
        conjuncts.retain(|conjunct| !matches!(conjunct.node, FilterNode::Constant(true)));
        if let Some(never) = conjuncts.iter().find(|c| matches!(c.node, FilterNode::Constant(_))) {
            conjuncts = vec![never.clone()];
        }
        Self { conjuncts }
    }

    /// Whether every row matches or none does; `None` if that depends on the row.
    pub fn constant(&self) -> Option<bool> {
        match self.conjuncts[..] {
            [] => Some(true),
            [Conjunct { node: FilterNode::Constant(all), .. }] => Some(all),
            _ => None,
        }
    }

    /// The top-level columns that it reads, each once.
    pub fn columns(&self) -> Vec<&str> {
        let mut seen = HashSet::default();
        let operands = self.conjuncts.iter().flat_map(|conjunct| conjunct.node.operands());
        let stored = operands.filter(|operand| matches!(operand.origin, Origin::Stored { .. }));
        stored.map(|operand| operand.path()[0].as_str()).filter(|name| seen.insert(*name)).collect()
    }

    /// The predicate for rows in which some top-level columns are constant, as partition keys are.
    /// `value_of` gives such a column's value as an array of one row.
    pub fn with_constants(&self, value_of: impl Fn(&str) -> Option<ArrayRef>) -> Result<Self> {
        self.relocate(|operand| {
            let mut operand = operand.clone();
            if let Some(value) = value_of(&operand.path()[0]) {
                operand.origin = Origin::Constant(Some(value));
            }
            operand
        })
    }

    /// The predicate for a fragment with this schema. Its types may be narrower than those that
    /// were bound, and a column or field that it lacks is null.
    pub fn for_schema(&self, schema: &Schema) -> Result<Self> {
        self.relocate(|operand| operand.within(schema.fields()))
    }

    fn relocate(&self, relocate: impl Fn(&Operand) -> Operand) -> Result<Self> {
        let mut moved = HashMap::default();
        let mut relocate = |operand: &mut Arc<Operand>| {
            if let Origin::Stored { .. } = operand.origin {
                let entry = moved.entry(Arc::as_ptr(operand));
                *operand = Arc::clone(entry.or_insert_with(|| Arc::new(relocate(operand))));
            }
        };
        self.rewrite(&mut |leaf| {
            let mut leaf = leaf.clone();
            match &mut leaf {
                FilterNode::Condition(condition) => relocate(&mut condition.operand),
                FilterNode::Comparison(pair) => pair.operands.iter_mut().for_each(&mut relocate),
                FilterNode::Constant(_) | FilterNode::Chain(..) => {}
            }
            leaf.folded()
        })
    }

    /// Replaces each condition and pair.
    fn rewrite(&self, replace: &mut dyn FnMut(&FilterNode) -> Result<FilterNode>) -> Result<Self> {
        let conjuncts = self.conjuncts.iter().map(|Conjunct { node, selectivity }| {
            Ok(Conjunct { node: node.rewrite(replace)?, selectivity: selectivity.clone() })
        });
        conjuncts.collect::<Result<_>>().map(Self::from_conjuncts)
    }

    /// Which rows of `batch` match. It must have [`Self::columns`], which are found by name.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let fields = batch.schema_ref().fields();
        let find = |operand: &Operand| {
            position_of(&operand.path()[0], fields, operand.positions().first())
        };
        let values_of = |operand: &Operand| match find(operand) {
            Some(position) => Ok(operand.values_in(batch.column(position))),
            None => Err(Error::invalid("the filter needs this column").with_column(operand.name())),
        };
        let (rows, cache) = (batch.num_rows(), &mut DictionaryCache::default());
        self.conjuncts.iter().try_fold(uniform(true, rows), |kept, conjunct| {
            Ok(&kept & &conjunct.node.test(rows, &values_of, cache)?)
        })
    }
}

impl FilterNode {
    /// Joins `links`, with constants folded and chains of the same kind flattened.
    pub fn chain(junction: Junction, links: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for link in links {
            match link {
                Self::Constant(value) if value == junction.decisive() => return link,
                Self::Constant(_) => {}
                Self::Chain(its, links) if its == junction => flat.extend(links),
                other => flat.push(other),
            }
        }
        match flat.len() {
            0 | 1 => flat.pop().unwrap_or(Self::Constant(!junction.decisive())),
            _ => Self::Chain(junction, flat),
        }
    }

    /// Everything but the chains, from left to right.
    pub fn leaves(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Self::Chain(_, links) => pending.extend(links.iter().rev()),
                    leaf => return Some(leaf),
                }
            }
        })
    }

    /// Its conditions, from left to right.
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.leaves().filter_map(|leaf| match leaf {
            Self::Condition(condition) => Some(condition),
            _ => None,
        })
    }

    /// What it reads, each once.
    pub fn operands(&self) -> Vec<&Arc<Operand>> {
        let operands = self.leaves().flat_map(|leaf| match leaf {
            Self::Condition(condition) => std::slice::from_ref(&condition.operand),
            Self::Comparison(pair) => &pair.operands,
            Self::Constant(_) | Self::Chain(..) => &[],
        });
        let mut seen = HashSet::default();
        operands.filter(|operand| seen.insert(Arc::as_ptr(operand))).collect()
    }

    fn rewrite(&self, replace: &mut dyn FnMut(&Self) -> Result<Self>) -> Result<Self> {
        let Self::Chain(junction, links) = self else { return replace(self) };
        let mut rewritten = Vec::with_capacity(links.len());
        for link in links {
            rewritten.push(link.rewrite(replace)?);
        }
        Ok(Self::chain(*junction, rewritten))
    }

    /// A leaf, or the constant that it is if it reads nothing.
    fn folded(self) -> Result<Self> {
        let origins: Vec<_> = self.operands().into_iter().map(|operand| &operand.origin).collect();
        if origins.iter().all(|origin| matches!(origin, Origin::Constant(_))) {
            let row =
                self.test(1, &|operand| operand.repeated(1), &mut DictionaryCache::default())?;
            return Ok(Self::Constant(row.value(0)));
        }
        let against_null = origins.iter().any(|origin| matches!(origin, Origin::Constant(None)));
        Ok(if against_null { Self::Constant(false) } else { self })
    }

    /// Which of `rows` rows pass. `stored` gives the values of an operand that is not constant.
    pub fn test(
        &self,
        rows: usize,
        stored: &dyn Fn(&Operand) -> Result<Values>,
        cache: &mut DictionaryCache,
    ) -> Result<BooleanBuffer> {
        let values = |operand: &Operand| match operand.origin {
            Origin::Stored { .. } => stored(operand),
            Origin::Constant(_) => operand.repeated(rows),
        };
        match self {
            Self::Constant(all) => Ok(uniform(*all, rows)),
            Self::Condition(condition) => condition.test(&values(&condition.operand)?, cache),
            Self::Comparison(pair) => {
                pair.test([values(&pair.operands[0])?, values(&pair.operands[1])?])
            }
            Self::Chain(junction, links) => {
                let mut kept = uniform(!junction.decisive(), rows);
                for link in links {
                    let passed = link.test(rows, stored, cache)?;
                    kept = if junction.decisive() { &kept | &passed } else { &kept & &passed };
                    if kept.count_set_bits() == if junction.decisive() { rows } else { 0 } {
                        break;
                    }
                }
                Ok(kept)
            }
        }
    }
}
