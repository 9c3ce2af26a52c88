//! A test of one path of a Variant column against constants.

use arrow_array::Array;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use colfmt_common::{Limits, Result};
use colfmt_variant::Step;

use super::condition::DictionaryCache;
use super::node::FilterNode;
use super::predicate::Predicate;
use crate::binder::dynamic::{ByType, Dynamic};
use crate::order::kernels::uniform;
use crate::syntax::expr::Junction;
use crate::typed::operand::{Operand, Values};

/// A test of one path of a Variant column against constants, such as `payload.user.id = 7`.
///
/// For the values of each type it is a test of a plain column, which prunes as any other does.
pub struct PathTest {
    test: Dynamic,
    is_negated: bool,
    matches_null: bool,
    nodes: ByType<Option<FilterNode>>,
}

impl PathTest {
    pub(super) fn new(test: Dynamic, is_negated: bool) -> Self {
        let test = Self { test, is_negated, matches_null: false, nodes: ByType::new() };
        let on_null = test.for_type(&DataType::Null);
        Self { matches_null: matches!(on_null, FilterNode::Constant(true)), ..test }
    }

    /// The way from the Variant to the values that it tests.
    pub fn steps(&self) -> &[Step] {
        &self.test.access.steps
    }

    /// Whether a row matches whose value is missing, null, or of a type that does not fit.
    pub fn matches_null(&self) -> bool {
        self.matches_null
    }

    /// The same test of a column of this type, which is named as the Variant's top-level column.
    pub fn for_type(&self, data_type: &DataType) -> FilterNode {
        let bind = |data_type: &DataType| {
            let (filter, schema) = self.test.for_type(data_type);
            // The whole filter has passed the user's limit.
            let mut limits = Limits::default();
            limits.filter_depth = usize::MAX;
            let bound = Predicate::bind(&filter.negated_if(self.is_negated), &schema, &limits);
            let links = bound.ok()?.conjuncts.into_iter().map(|conjunct| conjunct.node);
            Some(FilterNode::chain(Junction::And, links))
        };
        self.nodes.get(data_type, bind).unwrap_or(FilterNode::Constant(self.matches_null))
    }

    pub(super) fn test(&self, root: Values, cache: &mut DictionaryCache) -> Result<BooleanBuffer> {
        let root = root.into_array()?;
        let all = uniform(true, root.len());
        let mut merged = None;
        for array in self.test.access.by_type(&root, self.test.nested)? {
            let node = self.for_type(array.data_type());
            let values = |_: &Operand| Ok(Values { array: array.clone(), outer_nulls: None });
            let matches = node.test(&all, &values, cache)?;
            // The first result is also right for the rows that are null in every array.
            merged = Some(match (merged, array.nulls()) {
                (Some(earlier), Some(own)) => {
                    &(&earlier & &!own.inner()) | &(&matches & own.inner())
                }
                _ => matches,
            });
        }
        Ok(merged.unwrap_or_else(|| uniform(self.matches_null, root.len())))
    }
}
