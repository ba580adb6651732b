//! Traits that `mockall` mocks.

use async_trait::async_trait;
use cacheable_runtime::{Handle, cache_evict, cacheable};
use mockall::automock;

use crate::{Failed, assert_cached, sent};

crate::repo!();

#[cacheable]
#[automock]
#[async_trait]
trait Users: Send + Sync {
    #[cacheable]
    fn id(&self, email: &str) -> Option<usize>;

    #[cacheable(skip(trace))]
    async fn names(&self, trace: &str, team: u8) -> Result<Vec<String>, Failed>;
}

#[async_trait]
impl Users for Repo {
    #[cacheable]
    fn id(&self, email: &str) -> Option<usize> {
        self.found(email.len())
    }

    #[cacheable(skip(_trace))]
    async fn names(&self, _trace: &str, team: u8) -> Result<Vec<String>, Failed> {
        Ok(self.found(team.to_string()).into_iter().collect())
    }
}

#[cache_evict(users.id(email))]
fn forget(users: &dyn Users, email: &str) {}

#[test]
fn a_mock_has_the_methods_and_their_handles() {
    let mut mock = MockUsers::new();
    mock.expect_names().returning(|_, _| Err(Failed));
    mock.expect_id_cache().once().returning(Handle::disabled);
    assert_eq!(sent(mock.names("", 1)), Err(Failed));
    forget(&mock, "ada@example.com");
}

#[test]
fn the_real_impl_of_a_mocked_trait_is_cached() {
    let repo = Repo::new();
    for _ in 0..2 {
        assert_cached(&repo.calls, Some(3), || repo.id("ada"));
        forget(&repo, "ada");
    }
    assert_cached(&repo.calls, Ok(vec!["1".into()]), || sent(repo.names("", 1)));
}
