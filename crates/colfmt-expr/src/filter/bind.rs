//! Turns a filter into conditions on columns, and tests of computed values.

use std::sync::Arc;

use arrow_schema::Schema;
use colfmt_common::{Limits, Result};
use colfmt_core::limits::check_filter_depth;
use colfmt_variant::Nested;
use foldhash::HashMap;

use super::computed::Computed;
use super::condition::Condition;
use super::node::FilterNode;
use super::path_test::PathTest;
use super::predicate::Predicate;
use crate::binder::Binder;
use crate::binder::path::equals_true;
use crate::binder::value_test::Test;
use crate::order::like::Pattern;
use crate::order::matcher::Matcher;
use crate::order::set::KeySet;
use crate::syntax::expr::{Expr, Filter, Junction, Op};
use crate::typed::node::TypedExpr;

impl Predicate {
    /// Checks `filter` against the columns of a dataset, and resolves its literals to their types.
    pub fn bind(filter: &Filter, schema: &Schema, limits: &Limits) -> Result<Self> {
        Self::bind_with_keys(filter, schema, &[], limits)
    }

    /// [`Self::bind`], where the text of the `numeric_keys` compares with a number by its value.
    pub fn bind_with_keys(
        filter: &Filter,
        schema: &Schema,
        numeric_keys: &[String],
        limits: &Limits,
    ) -> Result<Self> {
        check_filter_depth(filter.depth, limits.filter_depth)?;
        let filter = filter.with_clock_for(schema.fields())?;
        let mut binder = Binder::new(schema, numeric_keys);
        Self::new(bind(&mut binder, &filter, false)?.finish(&binder)).for_schema(schema)
    }
}

/// A part of a filter that is bound.
enum Bound {
    /// It can still be merged with others on the same subject.
    Set(SubjectSet),
    Node(FilterNode),
}

struct SubjectSet {
    id: SubjectId,
    subject: TypedExpr,
    set: KeySet,
    matches_null: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum SubjectId {
    Input(usize),
    Sql(Arc<str>),
}

/// The rows for which `filter` is true or, if `negated`, false.
fn bind(binder: &mut Binder, filter: &Expr, negated: bool) -> Result<Bound> {
    match filter.op {
        Op::Not => bind(binder, &filter.args[0], !negated),
        Op::Chain(junction) => {
            let mut links = Vec::with_capacity(filter.args.len());
            for link in &filter.args {
                links.push(bind(binder, link, negated)?);
            }
            Ok(merge(binder, junction.negated_if(negated), links))
        }
        _ => bind_test(binder, filter, negated),
    }
}

fn bind_test(binder: &mut Binder, filter: &Expr, negated: bool) -> Result<Bound> {
    if binder.dynamic_path(filter)?.is_some() {
        return bind_test(binder, &equals_true(filter), negated);
    }
    if let Some((path, test)) = binder.path_test(filter)?
        && path.is_in_variant_column()
        && let Some(&input) = binder.root(&path, test.nested == Nested::Json)?.inputs.first()
    {
        let condition =
            Condition::on_path(binder.inputs[input].clone(), PathTest::new(test, negated));
        return Ok(Bound::Node(FilterNode::Condition(condition)));
    }
    let Test { written, subject, set, pattern, is_else_unknown, on_null } = binder.test(filter)?;
    let id = subject
        .as_input()
        .map_or_else(|| SubjectId::Sql(written.to_string().into()), SubjectId::Input);
    let set = match negated {
        false => set,
        true if is_else_unknown => KeySet::uniform(false),
        true if pattern.is_some() => KeySet::uniform(true),
        true => set.negated_if(true),
    };
    let set = SubjectSet { id, subject, set, matches_null: on_null == Some(!negated) };
    Ok(match pattern {
        Some(pattern) => Bound::Node(set.into_node(binder, Some((pattern, !negated)))),
        None => Bound::Set(set),
    })
}

impl Bound {
    fn finish(self, binder: &Binder) -> FilterNode {
        match self {
            Self::Node(node) => node,
            Self::Set(set) => set.into_node(binder, None),
        }
    }
}

impl SubjectSet {
    fn into_node(self, binder: &Binder, pattern: Option<(Pattern, bool)>) -> FilterNode {
        let Self { id, subject, set, matches_null } = self;
        let matcher = Arc::new(Matcher::new(set, pattern));
        match id {
            _ if matcher.uniform() == Some(matches_null) => FilterNode::Constant(matches_null),
            SubjectId::Input(input) => FilterNode::Condition(Condition::new(
                binder.inputs[input].clone(),
                matcher,
                matches_null,
            )),
            SubjectId::Sql(sql) => {
                let operands =
                    subject.inputs.iter().map(|&input| binder.inputs[input].clone()).collect();
                FilterNode::Computed(Computed {
                    sql,
                    expr: subject,
                    operands,
                    matcher,
                    matches_null,
                })
            }
        }
    }
}

/// Joins `links`, with one set for each subject. It stands where the first of its tests did.
fn merge(binder: &Binder, junction: Junction, links: Vec<Bound>) -> Bound {
    let mut merged = Vec::<(Bound, Vec<KeySet>)>::new();
    let mut place_of = HashMap::default();
    for link in links {
        let place = match &link {
            Bound::Set(set) => *place_of.entry(set.id.clone()).or_insert(merged.len()),
            Bound::Node(_) => merged.len(),
        };
        match (merged.get_mut(place), link) {
            (Some((Bound::Set(first), others)), Bound::Set(next)) => {
                if next.matches_null == junction.decisive() {
                    first.matches_null = next.matches_null;
                }
                others.push(next.set);
            }
            (_, link) => merged.push((link, Vec::new())),
        }
    }
    let join = |(link, others): (Bound, Vec<KeySet>)| match link {
        Bound::Set(first) => Bound::Set(SubjectSet {
            set: KeySet::join(junction, others.into_iter().chain([first.set])),
            ..first
        }),
        node => node,
    };
    let mut links: Vec<Bound> = merged.into_iter().map(join).collect();
    if links.len() == 1 {
        return links.swap_remove(0);
    }
    let mut nodes: Vec<FilterNode> = links.into_iter().map(|link| link.finish(binder)).collect();
    nodes.sort_by_cached_key(FilterNode::rank);
    Bound::Node(FilterNode::chain(junction, nodes))
}
