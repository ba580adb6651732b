//! The targets of `#[cache_evict(..)]`.

use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprRange, Pat, Path, Result, Token};

use super::ungroup_expr;
use crate::method::{handle_name, handle_path};

const USAGE: &str =
    "name a cached call, like `self.by_id(id)`, `self.search(..)` or `|user| self.by_id(user.id)`";

pub struct Targets {
    pub runtime: Option<Path>,
    pub targets: Vec<Target>,
}

pub struct Target {
    /// The call that gets the method's handle.
    pub handle: Expr,
    /// `None` for every key.
    pub key: Option<Vec<Expr>>,
    /// What the key's expressions call the body's result.
    pub result: Option<Pat>,
}

impl Parse for Targets {
    fn parse(input: ParseStream) -> Result<Self> {
        let (mut runtime, mut targets) = (None, Vec::new());
        while !input.is_empty() {
            if input.peek(Token![crate]) && input.peek2(Token![=]) {
                input.parse::<Token![crate]>()?;
                input.parse::<Token![=]>()?;
                runtime = Some(input.parse()?);
            } else {
                targets.push(Target::new(input.parse()?)?);
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        if targets.is_empty() {
            return Err(Error::new(input.span(), format!("nothing to evict; {USAGE}")));
        }
        Ok(Self { runtime, targets })
    }
}

impl Target {
    fn new(written: Expr) -> Result<Self> {
        let mut handle = ungroup_expr(written);
        let arguments = match &mut handle {
            Expr::Closure(closure) if closure.inputs.len() == 1 => {
                let target = Self::new((*closure.body).clone())?;
                return Ok(Self { result: Some(closure.inputs[0].clone()), ..target });
            }
            // rustfmt puts a long closure's body in braces.
            Expr::Block(block) if block.block.stmts.len() == 1 => match &block.block.stmts[0] {
                syn::Stmt::Expr(call, None) => return Self::new(call.clone()),
                other => return Err(Error::new_spanned(other, USAGE)),
            },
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
        Ok(Self { handle, key, result: None })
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
