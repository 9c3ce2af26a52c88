//! The tree of a typed expression.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use super::arrays::{first_lost, map, map2, show};
use crate::order::stats::ValueStats;
use crate::syntax::expr::Junction;
use crate::syntax::literal::Literal;

/// An expression in which every name is resolved and every conversion is spelled out.
#[derive(Clone)]
pub(crate) struct TypedExpr {
    pub node: Arc<Node>,
    pub data_type: DataType,
    /// The inputs that it reads, ascending.
    pub inputs: Arc<[usize]>,
    /// Whether some values make it an error. Then it is evaluated only on the rows that need it.
    pub can_fail: bool,
}

pub(crate) enum Node {
    /// An array of one row. A literal may still take the type of what it meets.
    Constant(ArrayRef, Option<Literal>),
    /// A column, by its number among those that the binder has met.
    Input(usize),
    /// The same in whatever layout it was read, which for a Variant may be shredded.
    StoredInput(usize),
    Call(Kernel, Vec<TypedExpr>),
    /// Pairs of a condition and a result, then the result of `ELSE`.
    Case(Vec<TypedExpr>),
    Coalesce(Vec<TypedExpr>),
    Chain(Junction, Vec<TypedExpr>),
}

/// Takes the arguments, each of all rows or of one, and the type of the result.
type Run = Box<dyn Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync>;
type Rule = Box<dyn Fn(&[ValueStats]) -> Option<ValueStats> + Send + Sync>;
type Test = Box<dyn Fn(&[ArrayRef]) -> Option<bool> + Send + Sync>;

/// A function for arguments of certain types.
pub(crate) struct Kernel {
    run: Run,
    pub data_type: DataType,
    pub bounds: BoundsRule,
    can_fail: bool,
    /// Whether a null argument makes the result null.
    pub is_strict: bool,
    /// Set if it only looks for the items of one argument in the other, which is a column.
    pub item_search: Option<ItemSearch>,
}

/// What a list must have: one value, or any or all of the items of another list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ItemSearch {
    One,
    Any,
    All,
}

/// How the bounds of a result follow from those of the arguments.
pub(crate) enum BoundsRule {
    Unknown,
    /// It only rises or only falls with each argument, so its extremes lie at theirs.
    Monotonic,
    /// The same between arguments that pass a test, as `hour` is within a day. The test gets every
    /// combination of their extremes.
    MonotonicIf(Test),
    /// Monotonic, give or take so many of the result's units.
    Nearly(i64),
    /// Any other rule.
    Custom(Rule),
}

impl Kernel {
    pub fn new(
        data_type: DataType,
        run: impl Fn(&[ArrayRef], &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let bounds = BoundsRule::Unknown;
        Self {
            run: Box::new(run),
            data_type,
            bounds,
            can_fail: false,
            is_strict: true,
            item_search: None,
        }
    }

    /// A function of one native value, which is null where `op` gives `None`.
    pub fn unary<A: ArrowNativeType, O: ArrowNativeType>(
        data_type: DataType,
        op: impl Fn(A) -> Option<O> + Send + Sync + 'static,
    ) -> Self {
        Self::new(data_type, move |args, data_type| map(&args[0], data_type, &op))
    }

    /// A function of two native values, which is null where `op` gives `None`.
    pub fn binary<A: ArrowNativeType, B: ArrowNativeType, O: ArrowNativeType>(
        data_type: DataType,
        op: impl Fn(A, B) -> Option<O> + Send + Sync + 'static,
    ) -> Self {
        Self::new(data_type, move |args, data_type| map2(args, data_type, &op))
    }

    /// Makes it an error to give null for values. `cause` gets those values as text.
    pub fn or_fail(self, cause: impl Fn(&[String]) -> String + Send + Sync + 'static) -> Self {
        let inner = self.run;
        let run = move |args: &[ArrayRef], data_type: &DataType| {
            let result = inner(args, data_type)?;
            let Some(row) = first_lost(args, &result) else { return Ok(result) };
            Err(Error::invalid(cause(&args.iter().map(|arg| show(arg, row)).collect::<Vec<_>>())))
        };
        Self { run: Box::new(run), can_fail: true, ..self }
    }

    /// [`Self::or_fail`], for the result of the operator or function `name` being out of range.
    pub fn or_overflow(self, name: &str) -> Self {
        let name = name.to_owned();
        let data_type = self.data_type.clone();
        self.or_fail(move |values| match values {
            [left, right] if !name.starts_with(char::is_alphabetic) => {
                format!("{left} {name} {right} overflows {data_type}")
            }
            _ => format!("{name}({}) overflows {data_type}", values.join(", ")),
        })
    }

    pub fn fallible(self) -> Self {
        Self { can_fail: true, ..self }
    }

    /// Marks it as giving values for nulls.
    pub fn lenient(self) -> Self {
        Self { is_strict: false, ..self }
    }

    pub fn searching(self, item_search: Option<ItemSearch>) -> Self {
        Self { item_search, ..self }
    }

    pub fn with_bounds(self, bounds: BoundsRule) -> Self {
        Self { bounds, ..self }
    }

    pub fn monotonic(self) -> Self {
        self.with_bounds(BoundsRule::Monotonic)
    }

    pub fn monotonic_if(
        self,
        test: impl Fn(&[ArrayRef]) -> Option<bool> + Send + Sync + 'static,
    ) -> Self {
        self.with_bounds(BoundsRule::MonotonicIf(Box::new(test)))
    }

    pub fn run(&self, args: &[ArrayRef]) -> Result<ArrayRef> {
        (self.run)(args, &self.data_type)
    }

    /// The expression that applies it to `args`. If they are constants, so is that.
    pub fn apply(self, args: impl IntoIterator<Item = TypedExpr>) -> TypedExpr {
        let args: Vec<TypedExpr> = args.into_iter().collect();
        let values: Option<Vec<_>> = args.iter().map(|arg| arg.as_constant().cloned()).collect();
        // An error is left for the rows that come to it: there may be none.
        match values.and_then(|values| self.run(&values).ok()) {
            Some(value) => TypedExpr::constant(value),
            None => TypedExpr::new(self.data_type.clone(), Node::Call(self, args)),
        }
    }
}

impl TypedExpr {
    pub fn new(data_type: DataType, node: Node) -> Self {
        let mut inputs: Vec<usize> =
            node.args().iter().flat_map(|arg| &*arg.inputs).copied().collect();
        if let Node::Input(input) | Node::StoredInput(input) = node {
            inputs.push(input);
        }
        inputs.sort_unstable();
        inputs.dedup();
        let can_fail = matches!(&node, Node::Call(kernel, _) if kernel.can_fail)
            || node.args().iter().any(|arg| arg.can_fail);
        Self { node: Arc::new(node), data_type, inputs: inputs.into(), can_fail }
    }

    pub fn constant(value: ArrayRef) -> Self {
        Self::new(value.data_type().clone(), Node::Constant(value, None))
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        match &*self.node {
            Node::Constant(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn as_literal(&self) -> Option<&Literal> {
        match &*self.node {
            Node::Constant(_, literal) => literal.as_ref(),
            _ => None,
        }
    }

    pub fn as_input(&self) -> Option<usize> {
        match *self.node {
            Node::Input(input) => Some(input),
            _ => None,
        }
    }
}

impl Node {
    pub fn args(&self) -> &[TypedExpr] {
        match self {
            Self::Constant(..) | Self::Input(_) | Self::StoredInput(_) => &[],
            Self::Call(_, args)
            | Self::Case(args)
            | Self::Coalesce(args)
            | Self::Chain(_, args) => args,
        }
    }
}
