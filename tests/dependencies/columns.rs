//! Values are compared as a database might compare them.

use std::collections::HashMap;
use std::sync::Arc;

use cacheable_runtime::{Cache, Rows, Table, cacheable, rows};
use uuid::Uuid;

use crate::blog::Blog;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct UserId(i64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Reader,
    Editor,
}

#[derive(Table)]
#[table(name = "users", by(id, email, token, is_admin, team = "team_id", role))]
struct User {
    id: UserId,
    email: Arc<str>,
    token: Uuid,
    is_admin: bool,
    team: Option<u32>,
    role: Role,
}

#[derive(Table)]
#[table(name = "public.Users", by(id, email, team_id, token))]
struct NewUser<'a> {
    id: i32,
    email: &'a str,
    team_id: i64,
    token: String,
}

struct Users {
    cache: Cache,
}

const TOKEN: Uuid = Uuid::from_u128(0x1234_5678_9abc_def0_ffff_0000_1111_2222);

impl Users {
    #[cacheable(reads(User { id: UserId(-7), email, token: TOKEN, is_admin: true, team: 3, role: Role::Reader }))]
    fn find(&self, email: &str) -> usize {
        email.len()
    }
}

fn reaches(email: &str, rows: Rows) -> bool {
    let users = Users { cache: Cache::new() };
    users.find(email);
    users.cache.invalidate(rows);
    users.find_cache().peek(email).is_none()
}

#[test]
fn text_is_compared_without_case_accents_or_trailing_spaces() {
    let alike = [
        ("Ada@Example.com", "ada@example.COM  "),
        ("José", "JOSE"),
        ("Jose\u{301}", "josé"),
        ("Straße", "STRASSE"),
        ("Søren", "soren"),
        ("ΟΔΟΣ", "οδός"),
        ("İstanbul", "istanbul"),
    ];
    for (read, written) in alike {
        assert!(reaches(read, rows!(User { email: written })), "{written} missed {read}");
    }
    for (read, written) in [("ada", "adam"), ("ada", " ada"), ("東京", "京都")] {
        assert!(!reaches(read, rows!(User { email: written })), "{written} reached {read}");
    }
}

#[test]
fn each_kind_of_column_tells_rows_apart() {
    let cases = [
        (rows!(User { id: UserId(-7) }), rows!(User { id: Some(&UserId(7)) })),
        (rows!(User { token: TOKEN }), rows!(User { token: Uuid::nil() })),
        (rows!(User { is_admin: true }), rows!(User { is_admin: false })),
        (rows!(User { team: Some(3) }), rows!(User { team: 4 })),
        (rows!(User { email: String::from("a") }), rows!(User { email: Some("b") })),
    ];
    for (same, other) in cases {
        assert_eq!((reaches("a", same), reaches("a", other)), (true, false));
    }
}

#[test]
fn structs_of_one_name_are_one_table() {
    assert!(reaches("a", rows!(NewUser { id: -7, email: "a", team_id: 3 })));
    assert!(!reaches("a", rows!(NewUser { id: 8 })));
    assert!(!reaches("a", rows!(NewUser { team_id: 4 })));
}

#[test]
fn a_value_that_cannot_be_compared_leaves_its_column_unnamed() {
    assert!(reaches("a", rows!(User { team: None::<u32> })));
    assert!(reaches("a", rows!(User { role: Role::Editor })));
    assert!(reaches("a", rows!(NewUser { token: "{12345678-9ABC-DEF0-FFFF-000011112222}" })));
}

impl Blog {
    #[cacheable]
    fn id_of(&self, slug: &str) -> Option<i64> {
        Some(self.select("slug = ?", [slug]).pop()?.id)
    }

    #[cacheable(batch = id_of)]
    fn ids_of(&self, slugs: &[String]) -> HashMap<String, i64> {
        let posts = slugs.iter().flat_map(|slug| self.select("slug = ?", [slug]));
        posts.map(|post| (post.slug, post.id)).collect()
    }
}

#[test]
fn a_batch_does_not_mark_another_spelling_of_a_row_as_absent() {
    let blog = Blog::new();
    assert_eq!(blog.ids_of(&["a", "A", "z"].map(String::from)).len(), 1);
    assert_eq!((blog.id_of_cache().peek("A"), blog.id_of_cache().peek("z")), (None, Some(None)));
    assert_eq!(blog.id_of("A"), Some(1));
}
