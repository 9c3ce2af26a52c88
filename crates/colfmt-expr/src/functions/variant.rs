//! Kernels for paths, and the casts to `VARIANT` and `JSON`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringViewArray, new_null_array};
use arrow_schema::DataType::{self, Boolean, Struct, Utf8View};
use arrow_select::zip::zip;
use colfmt_common::conform::conform;
use colfmt_common::{Result, nesting};
use colfmt_variant::{Found, Nested, Step, from_scalars, json};

use super::args::Args;
use super::compare;
use crate::order::kernels::uniform;
use crate::syntax::expr::Comparison;
use crate::typed::arrays::{broadcast, row_count};
use crate::typed::evaluate::{EntryResults, Rows};
use crate::typed::node::{Kernel, Node, TypedExpr};
use crate::typed::types::input_type;

/// How values of any type are held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Variant,
    Json,
}

impl Storage {
    pub fn extension_name(self) -> &'static str {
        match self {
            Self::Variant => colfmt_variant::EXTENSION_NAME,
            Self::Json => "arrow.json",
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Variant => Struct(colfmt_variant::storage()),
            Self::Json => Utf8View,
        }
    }
}

/// The way from the values at a path's root to those at its end.
#[derive(Clone)]
pub(crate) struct Access {
    pub storage: Storage,
    pub steps: Arc<[Step]>,
}

fn texts(array: &ArrayRef) -> Result<StringViewArray> {
    Ok(conform(array, &Utf8View)?.as_string_view().clone())
}

impl Access {
    /// See [`Found::by_type`].
    pub fn by_type(&self, root: &ArrayRef, nested: Nested) -> Result<Vec<ArrayRef>> {
        match self.storage {
            Storage::Variant => Found::new(root, &self.steps)?.by_type(nested),
            Storage::Json => json::by_type(&texts(root)?, &self.steps, nested),
        }
    }

    /// A function of the path's root.
    pub fn kernel(
        &self,
        data_type: DataType,
        run: impl Fn(&ArrayRef, &DataType) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Kernel {
        self.mark(Kernel::new(data_type, move |args, data_type| run(&args[0], data_type)).lenient())
    }

    /// Text that is declared to be JSON may be none.
    fn mark(&self, kernel: Kernel) -> Kernel {
        if self.storage == Storage::Json { kernel.fallible() } else { kernel }
    }

    /// The values as Variants or as JSON.
    pub fn to(&self, to: Storage) -> Kernel {
        let Self { storage, steps } = self.clone();
        self.kernel(to.data_type(), move |root, _| {
            let extracted = || json::extract(&texts(root)?, &steps);
            Ok(match (storage, to) {
                (Storage::Variant, Storage::Variant) => {
                    Arc::new(Found::new(root, &steps)?.to_variants()?)
                }
                (Storage::Variant, Storage::Json) => Arc::new(Found::new(root, &steps)?.to_json()?),
                (Storage::Json, Storage::Variant) => Arc::new(json::from_json(&extracted()?)?),
                (Storage::Json, Storage::Json) => Arc::new(extracted()?),
            })
        })
    }

    /// The values that are strings.
    pub fn strings(&self) -> Kernel {
        let access = self.clone();
        self.kernel(Utf8View, move |root, data_type| {
            let mut strings = new_null_array(data_type, root.len());
            for values in access.by_type(root, Nested::Opaque)? {
                if nesting::value_type(values.data_type()).is_string() {
                    let values = conform(&values, data_type)?;
                    strings = match values.nulls().filter(|_| strings.null_count() < root.len()) {
                        Some(own) => {
                            zip(&BooleanArray::from(own.inner().clone()), &values, &strings)?
                        }
                        None => values,
                    };
                }
            }
            Ok(strings)
        })
    }
}

/// Compares two values, of which those with an [`Access`] are the roots of paths.
pub(crate) fn compare(
    comparison: Comparison,
    sides: [(Option<Access>, TypedExpr); 2],
) -> TypedExpr {
    let (accesses, roots): (Vec<_>, Vec<_>) = sides.into_iter().unzip();
    let marks = accesses.clone();
    let kernel = Kernel::new(Boolean, move |args, _| {
        let count = row_count(args);
        let arrays = |side: usize| {
            let root = broadcast(&args[side], count)?;
            let Some(access) = &accesses[side] else { return Ok(vec![root]) };
            access.by_type(&root, Nested::Opaque)
        };
        let mut is_true = uniform(false, count);
        let mut is_known = uniform(false, count);
        let rights = arrays(1)?;
        for left in arrays(0)?.iter().filter(|left| !left.data_type().is_nested()) {
            for right in &rights {
                let Some(result) = compare_arrays(comparison, [left, right])? else { continue };
                let own =
                    result.nulls().map_or_else(|| uniform(true, count), |it| it.inner().clone());
                is_true = &is_true | &(result.values() & &own);
                is_known = &is_known | &own;
            }
        }
        Ok(Arc::new(BooleanArray::new(is_true, Some(is_known.into()))))
    });
    marks.iter().flatten().fold(kernel, |kernel, access| access.mark(kernel)).apply(roots)
}

/// `None` if their types do not compare.
fn compare_arrays(comparison: Comparison, sides: [&ArrayRef; 2]) -> Result<Option<BooleanArray>> {
    let [left, right] =
        [0, 1].map(|side| TypedExpr::new(input_type(sides[side].data_type()), Node::Input(side)));
    let Ok(expr) = compare::compare(comparison, &left, &right) else { return Ok(None) };
    let columns = sides.into_iter().cloned().enumerate().collect();
    let rows = Rows { count: sides[0].len(), columns };
    let result = expr.evaluate(&rows, &mut EntryResults::default())?;
    Ok(Some(broadcast(&result, rows.count)?.as_boolean().clone()))
}

/// `CAST(value AS VARIANT)`. Text becomes a string.
pub(super) fn to_variant(args: &Args) -> Result<TypedExpr> {
    let value = args.any(0)?;
    from_scalars(&new_null_array(&value.data_type, 0))
        .map_err(|_| args.mismatch(0, "JSON, or a value that is not nested"))?;
    let kernel =
        Kernel::new(Storage::Variant.data_type(), |args, _| Ok(Arc::new(from_scalars(&args[0])?)));
    Ok(kernel.fallible().apply([value]))
}

/// `CAST(value AS JSON)`. Text is taken to be JSON already.
pub(super) fn to_json(args: &Args) -> Result<TypedExpr> {
    if !args.data_type(0).is_string() {
        let whole = Access { storage: Storage::Variant, steps: [].into() };
        return Ok(whole.to(Storage::Json).apply([to_variant(args)?]));
    }
    let kernel = Kernel::new(Utf8View, |args, _| {
        let checked =
            args[0].as_string_view().iter().map(|text| text.filter(|it| json::is_json(it)));
        Ok(Arc::new(checked.collect::<StringViewArray>()))
    });
    let kernel = match args.name {
        "try_json" => kernel,
        _ => kernel.or_fail(|values| format!("cannot cast {} to JSON", values[0])),
    };
    Ok(kernel.apply([args.text(0)?]))
}
