//! Tells a use of an argument from a use of a closure's or a pattern's variable of the same name.

use proc_macro2::Span;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Arm, Block, Expr, Ident, Item, Local, Macro, PatIdent, Token};

use crate::tokens;

/// Where an expression uses a variable that it does not bind itself.
pub fn find_free(expr: &Expr, variable: &Ident) -> Option<Span> {
    let mut search = Search { variable: variable.unraw(), is_bound: false, found: None };
    search.visit_expr(expr);
    search.found
}

struct Search {
    variable: Ident,
    is_bound: bool,
    found: Option<Span>,
}

impl Search {
    fn scope(&mut self, visit: impl FnOnce(&mut Self)) {
        let outside = self.is_bound;
        visit(self);
        self.is_bound = outside;
    }

    fn search(&mut self, tokens: impl ToTokens) {
        if !self.is_bound {
            self.found = self.found.or_else(|| tokens::find_variable(tokens, &self.variable));
        }
    }
}

impl Visit<'_> for Search {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Path(_) | Expr::Verbatim(_) => self.search(expr),
            Expr::Closure(_) | Expr::While(_) => self.scope(|it| visit::visit_expr(it, expr)),
            Expr::Let(binding) => {
                self.visit_expr(&binding.expr);
                self.visit_pat(&binding.pat);
            }
            Expr::If(choice) => {
                self.scope(|it| {
                    it.visit_expr(&choice.cond);
                    it.visit_block(&choice.then_branch);
                });
                choice.else_branch.iter().for_each(|(_, otherwise)| self.visit_expr(otherwise));
            }
            Expr::ForLoop(each) => self.scope(|it| {
                it.visit_expr(&each.expr);
                it.visit_pat(&each.pat);
                it.visit_block(&each.body);
            }),
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_block(&mut self, block: &Block) {
        self.scope(|it| visit::visit_block(it, block));
    }

    fn visit_arm(&mut self, arm: &Arm) {
        self.scope(|it| visit::visit_arm(it, arm));
    }

    fn visit_local(&mut self, local: &Local) {
        local.init.iter().for_each(|init| self.visit_local_init(init));
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.is_bound |= pattern.ident.unraw() == self.variable;
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_item(&mut self, item: &Item) {
        // No other item can see a variable.
        if let Item::Macro(item) = item {
            self.search(&item.mac.tokens);
        }
    }

    fn visit_macro(&mut self, call: &Macro) {
        if let Some(expr) = as_match(call) {
            return self.visit_expr(&expr);
        }
        match call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            Ok(arguments) => arguments.iter().for_each(|argument| match argument {
                Expr::Lit(format) => self.search(format),
                _ => self.visit_expr(argument),
            }),
            Err(_) => self.search(&call.tokens),
        }
    }
}

/// The `match` that a call of `matches!` stands for.
fn as_match(call: &Macro) -> Option<Expr> {
    call.path.segments.last().filter(|last| last.ident == "matches")?;
    let trees = tokens::trees(&call.tokens);
    let mut parts = trees.splitn(2, |tree| tokens::is_punct(Some(tree), ','));
    let (value, arm) = (parts.next()?, parts.next()?);
    let arm = &arm[..arm.len() - usize::from(tokens::is_punct(arm.last(), ','))];
    syn::parse2(quote!(match (#(#value)*) { #(#arm)* => () })).ok()
}
