//! A filter that is bound to a schema.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_schema::Schema;
use colfmt_common::Result;
use foldhash::{HashMap, HashSet};

use super::condition::{Condition, DictionaryCache};
use super::node::FilterNode;
use crate::order::domain::{Domain, keys};
use crate::order::kernels::uniform;
use crate::order::matcher::Matcher;
use crate::order::range::KeyRange;
use crate::order::set::KeySet;
use crate::syntax::expr::{Comparison, Junction};
use crate::typed::operand::{Operand, Origin};

/// A [`Filter`](crate::Filter) that is bound to a schema.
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

impl Predicate {
    /// What a row must satisfy, all of it. There are none if every row matches. Those that can
    /// fail come last, and must be tested in their order, each on the rows that the others left.
    pub fn conjuncts(&self) -> &[Conjunct] {
        &self.conjuncts
    }

    /// One that matches the rows in which each of some top-level `columns` has one of the values
    /// beside its name. A column whose values have no order is not tested.
    pub fn among(schema: &Schema, columns: &[(&str, ArrayRef)]) -> Result<Self> {
        let mut links = Vec::new();
        for (name, values) in columns {
            let data_type = schema.field_with_name(name)?.data_type().clone();
            if Domain::of(&data_type) == Domain::Unordered {
                continue;
            }
            let equal = |key| KeySet::compared(Comparison::Eq, KeyRange::at(key));
            let set = KeySet::join(Junction::Or, keys(values).into_iter().flatten().map(equal));
            let operand = Operand::new(vec![(*name).into()], data_type, true, schema.fields(), &[]);
            let condition = Condition::new(operand.into(), Matcher::new(set, None).into(), false);
            links.push(FilterNode::Condition(condition));
        }
        Ok(Self::new(FilterNode::chain(Junction::And, links)))
    }

    /// The same with only those conjuncts whose positions `is_kept`.
    #[must_use]
    pub fn retaining(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept = self.conjuncts.iter().enumerate().filter(|&(at, _)| is_kept(at));
        Self { conjuncts: kept.map(|(_, conjunct)| conjunct.clone()).collect() }
    }

    pub(crate) fn new(root: FilterNode) -> Self {
        let links = match root {
            FilterNode::Chain(Junction::And, links) => links,
            other => vec![other],
        };
        let mut groups = Vec::<Vec<FilterNode>>::new();
        let mut group_of = HashMap::default();
        for link in links {
            let mut operands: Vec<_> = link.operands().into_iter().map(Arc::as_ptr).collect();
            operands.sort_unstable();
            let can_fail = link.can_fail();
            let group = group_of.entry((operands, can_fail)).or_insert(groups.len());
            // What can fail must not pass a link that was written before it.
            if can_fail && *group + 1 < groups.len() {
                *group = groups.len();
            }
            match groups.get_mut(*group) {
                Some(group) => group.push(link),
                None => groups.push(vec![link]),
            }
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
        let stored = operands.filter(|operand| operand.is_stored());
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
                FilterNode::Computed(computed) => {
                    computed.operands.iter_mut().for_each(&mut relocate)
                }
                FilterNode::Constant(_) | FilterNode::Chain(..) => {}
            }
            leaf.folded()
        })
    }

    /// Replaces each leaf.
    fn rewrite(&self, replace: &mut dyn FnMut(&FilterNode) -> Result<FilterNode>) -> Result<Self> {
        let conjuncts = self.conjuncts.iter().map(|Conjunct { node, selectivity }| {
            Ok(Conjunct { node: node.rewrite(replace)?, selectivity: selectivity.clone() })
        });
        conjuncts.collect::<Result<_>>().map(Self::from_conjuncts)
    }

    /// Which rows of `batch` match. It must have [`Self::columns`], which are found by name.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let values_of = |operand: &Operand| operand.values_of(batch);
        let cache = &mut DictionaryCache::default();
        self.conjuncts.iter().try_fold(uniform(true, batch.num_rows()), |kept, conjunct| {
            Ok(&kept & &conjunct.node.test(&kept, &values_of, cache)?)
        })
    }
}
