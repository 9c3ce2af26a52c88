//! SQL text from flags, and `--param`.

use std::collections::BTreeMap;

use clap::Args;
use colfmt::filter::{Column, Literal, Params, SelectItem, parse_assignments, parse_select};
use colfmt::{Expr, Result};

#[derive(Args, Default)]
pub struct SqlParams {
    /// The value of $NAME in the SQL; it takes the type of what it meets, and never becomes SQL.
    /// For a list, repeat NAME[]=VALUE
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parse_param)]
    values: Vec<(String, String)>,
}

fn parse_param(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("a parameter looks like city=Seoul")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

impl SqlParams {
    fn fill(&self, expr: Expr) -> Result<Expr> {
        let mut params = Params::new();
        let mut lists = BTreeMap::<&str, Vec<Literal>>::new();
        for (name, value) in &self.values {
            match name.strip_suffix("[]") {
                Some(name) => lists.entry(name).or_default().push(Literal::untyped(value)),
                None => params = params.with(name, Literal::untyped(value)),
            }
        }
        for (name, items) in lists {
            params = params.with(name, Expr::list(items));
        }
        expr.with_params(&params)
    }

    pub fn filter(&self, text: &str) -> Result<Expr> {
        self.fill(Expr::parse(text)?)
    }

    /// The items of a flag that may be repeated.
    pub fn select(&self, lists: &[String]) -> Result<Vec<SelectItem>> {
        let items = lists.iter().map(|list| parse_select(list)).collect::<Result<Vec<_>>>()?;
        items.into_iter().flatten().map(|item| item.try_map(|expr| self.fill(expr))).collect()
    }

    /// The assignments of a flag that may be repeated.
    pub fn assignments(&self, lists: &[String]) -> Result<Vec<(Column, Expr)>> {
        let all = lists.iter().map(|list| parse_assignments(list)).collect::<Result<Vec<_>>>()?;
        all.into_iter().flatten().map(|(column, value)| Ok((column, self.fill(value)?))).collect()
    }
}
