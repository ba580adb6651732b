//! What `#[cache_evict(..)]`, `reads(..)` and `rows!` name: cached calls, and patterns of rows.

use proc_macro2::Span;
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{
    Error, Expr, ExprRange, ExprStruct, Ident, Member, Pat, Path, Result, Token, Type, braced,
    token,
};

use super::{ungroup_expr, variables_in};
use crate::method::{handle_name, handle_path};

const USAGE: &str = "name rows, like `Post { id }`, or a cached call, like `self.by_id(id)`, `self.search(..)` or `|user| self.by_id(user.id)`";

#[derive(Clone)]
pub enum Target {
    Call {
        /// The call that gets the method's handle.
        handle: Box<Expr>,
        /// `None` for every key.
        key: Option<Vec<Expr>>,
    },
    Rows(Pattern),
    /// `for item in items { targets }`
    Each {
        item: Box<Pat>,
        items: Box<Expr>,
        targets: Vec<Target>,
    },
    /// `|result| targets`
    OfResult {
        bar: Span,
        result: Box<Pat>,
        ty: Option<Box<Type>>,
        targets: Vec<Target>,
    },
}

#[derive(Clone)]
pub struct Pattern {
    pub table: Path,
    pub columns: Vec<(Ident, Expr)>,
}

/// The arguments of `#[cache_evict]` or `#[cache_transaction]`.
#[derive(Default)]
pub struct Targets {
    pub runtime: Option<Path>,
    pub cache: Option<Expr>,
    pub targets: Vec<Target>,
}

impl Parse for Targets {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut all = Self::default();
        while !input.is_empty() {
            if input.peek(Token![crate]) && input.peek2(Token![=]) {
                input.parse::<Token![crate]>()?;
                input.parse::<Token![=]>()?;
                all.runtime = Some(input.parse()?);
            } else if input.peek(Ident) && input.peek2(Token![=]) {
                let option: Ident = input.parse()?;
                if option != "cache" {
                    return Err(Error::new(
                        option.span(),
                        "the only options here are `cache` and `crate`",
                    ));
                }
                input.parse::<Token![=]>()?;
                all.cache = Some(input.parse()?);
            } else {
                all.targets.extend(Target::one_or_block(input)?);
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(all)
    }
}

impl Targets {
    pub fn require_some(&self) -> Result<()> {
        match self.targets.is_empty() {
            true => Err(Error::new(Span::call_site(), format!("nothing to evict; {USAGE}"))),
            false => Ok(()),
        }
    }
}

impl Target {
    /// Targets between commas or semicolons, up to the end of the input.
    pub fn list(input: ParseStream) -> Result<Vec<Self>> {
        let mut targets = Vec::new();
        while !input.is_empty() {
            targets.extend(Self::one_or_block(input)?);
            let is_loop = matches!(targets.last(), Some(Self::Each { .. }));
            if input.parse::<Option<Token![;]>>()?.is_none()
                && (input.peek(Token![,]) || !(is_loop || input.is_empty()))
            {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(targets)
    }

    fn block(input: ParseStream) -> Result<Vec<Self>> {
        let inside;
        braced!(inside in input);
        Self::list(&inside)
    }

    fn one_or_block(input: ParseStream) -> Result<Vec<Self>> {
        if input.peek(token::Brace) {
            return Self::block(input);
        }
        let target = if input.parse::<Option<Token![for]>>()?.is_some() {
            let item = Box::new(Pat::parse_multi_with_leading_vert(input)?);
            input.parse::<Token![in]>()?;
            let items = Box::new(Expr::parse_without_eager_brace(input)?);
            Self::Each { item, items, targets: Self::block(input)? }
        } else if input.peek(Token![|]) && !input.peek(Token![||]) {
            let (bar, result) =
                (input.parse::<Token![|]>()?.span, Box::new(Pat::parse_single(input)?));
            let ty = input.parse::<Option<Token![:]>>()?.map(|_| input.parse()).transpose()?;
            input.parse::<Token![|]>().map_err(|error| Error::new(error.span(), USAGE))?;
            Self::OfResult { bar, result, ty, targets: Self::one_or_block(input)? }
        } else {
            match ungroup_expr(input.parse()?) {
                Expr::Struct(pattern) => Self::Rows(Pattern::new(pattern)?),
                call => Self::call(call)?,
            }
        };
        Ok(vec![target])
    }

    fn call(mut handle: Expr) -> Result<Self> {
        let arguments = match &mut handle {
            // The first list is for the handle's function: `by_id(db)(id)`.
            Expr::Call(call) if matches!(*call.func, Expr::Call(_) | Expr::MethodCall(_)) => {
                let key = std::mem::take(&mut call.args);
                handle = (*call.func).clone();
                rename_to_handle(&mut handle)?;
                key
            }
            _ => {
                let is_by_path = matches!(handle, Expr::Call(_));
                let arguments = rename_to_handle(&mut handle)?;
                // `Repo::by_id(self, id)` passes its receiver like an argument.
                let has_receiver = is_by_path
                    && arguments
                        .first()
                        .is_some_and(|first| first.to_token_stream().to_string() == "self");
                let mut all = std::mem::take(arguments).into_iter();
                arguments.extend(all.by_ref().take(has_receiver.into()));
                all.collect()
            }
        };
        let is_all = |argument: &&Expr| {
            matches!(argument, Expr::Range(ExprRange { start: None, end: None, .. }))
        };
        let key = match arguments.iter().find(is_all) {
            None => Some(arguments.into_iter().collect()),
            Some(_) if arguments.len() == 1 => None,
            Some(all) => {
                return Err(Error::new_spanned(
                    all,
                    "`..` means every key and stands alone; remove it or the other arguments",
                ));
            }
        };
        Ok(Self::Call { handle: Box::new(handle), key })
    }

    /// Shows `visit` each of the targets and all that are inside them, with the variables that the
    /// loops and closures around it bind.
    pub fn walk<'a>(
        targets: &'a [Self],
        bound: &[Ident],
        visit: &mut impl FnMut(&'a Self, &[Ident]),
    ) {
        for target in targets {
            visit(target, bound);
            if let Self::Each { item: variables, targets, .. }
            | Self::OfResult { result: variables, targets, .. } = target
            {
                Self::walk(targets, &[bound, &variables_in(variables)].concat(), visit);
            }
        }
    }

    pub fn patterns(targets: &[Self]) -> Vec<&Pattern> {
        let mut patterns = Vec::new();
        Self::walk(targets, &[], &mut |target, _| {
            if let Self::Rows(pattern) = target {
                patterns.push(pattern);
            }
        });
        patterns
    }
}

impl Pattern {
    fn new(written: ExprStruct) -> Result<Self> {
        if let Some(rest) = written.rest {
            return Err(Error::new_spanned(
                rest,
                "a pattern names each of its columns; list those that this has",
            ));
        }
        let mut columns = Vec::new();
        for field in written.fields {
            let Member::Named(name) = field.member else {
                return Err(Error::new_spanned(
                    field.member,
                    "name a column of the table's `by(..)`",
                ));
            };
            if columns.iter().any(|(earlier, _)| *earlier == name) {
                let message =
                    format!("`{name}` is given twice; for two values, write two patterns");
                return Err(Error::new(name.span(), message));
            }
            columns.push((name, ungroup_expr(field.expr)));
        }
        Ok(Self { table: written.path, columns })
    }
}

/// Turns a call of a cached function into a call of its handle's, and returns the arguments.
fn rename_to_handle(call: &mut Expr) -> Result<&mut Punctuated<Expr, Token![,]>> {
    match call {
        Expr::MethodCall(call) => {
            call.method = handle_name(&call.method);
            Ok(&mut call.args)
        }
        Expr::Call(call) => {
            let Expr::Path(mut function) = ungroup_expr((*call.func).clone()) else {
                return Err(Error::new_spanned(&call.func, USAGE));
            };
            function.path = handle_path(&function.path);
            *call.func = Expr::Path(function);
            Ok(&mut call.args)
        }
        other => Err(Error::new_spanned(other, USAGE)),
    }
}
