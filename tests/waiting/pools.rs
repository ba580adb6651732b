//! A waiter with a skipped argument may hold the connection that the leader is waiting for.

use cacheable_runtime::cacheable;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::scene::{Row, Scene, longest};

/// Either a pool or a connection from it, as drivers take them.
trait Executor {
    async fn connection(&self) -> Option<SemaphorePermit<'_>>;
}

impl Executor for &Semaphore {
    async fn connection(&self) -> Option<SemaphorePermit<'_>> {
        self.acquire().await.ok()
    }
}

impl Executor for &SemaphorePermit<'_> {
    async fn connection(&self) -> Option<SemaphorePermit<'_>> {
        None
    }
}

/// One type for both.
struct Either<'a>(Option<&'a Semaphore>);

impl Executor for Either<'_> {
    async fn connection(&self) -> Option<SemaphorePermit<'_>> {
        self.0?.acquire().await.ok()
    }
}

impl Scene {
    #[cacheable(skip(db), ttl = "20ms")]
    async fn through(&self, db: impl Executor, id: u64) -> Option<u64> {
        let _connection = db.connection().await;
        self.query().await;
        Some(id)
    }

    #[cacheable(skip(_db), limits = self.limits)]
    async fn limited_through(&self, _db: &Semaphore) -> Row {
        Ok(Some(self.query().await))
    }

    #[cacheable(skip(_db), lock_timeout = "10s")]
    async fn patient(&self, _db: &Semaphore) -> Option<u64> {
        Some(self.query().await)
    }

    /// 32 tasks on a pool of 4, half of them in transactions. Returns the longest call and the total time.
    fn share_a_pool(&self, has_one_type: bool) -> (u64, u64) {
        let pool = &Semaphore::new(4);
        let call = async |task: u64, id| match (task % 2, has_one_type) {
            (0, false) => self.through(pool, id).await,
            (0, true) => self.through(Either(Some(pool)), id).await,
            _ => {
                let transaction = pool.acquire().await.unwrap();
                self.time.sleep(1).await;
                match has_one_type {
                    true => self.through(Either(None), id).await,
                    false => self.through(&transaction, id).await,
                }
            }
        };
        let task = async |task| {
            let mut worst = 0;
            for nth in 0..100 {
                worst = worst.max(self.time.after(1, call(task, nth / 10)).await.1);
            }
            worst
        };
        (self.time.run((0..32).map(task)).into_iter().max().unwrap(), self.time.now())
    }
}

#[test]
fn waiters_that_hold_the_whole_pool_do_not_starve_their_leader() {
    for has_one_type in [false, true] {
        let (_, uncached) = Scene::new(&[2]).uncached().share_a_pool(has_one_type);
        let (worst, total) = Scene::new(&[2]).share_a_pool(has_one_type);
        assert!(worst < 300 && total < uncached, "{worst} ms; {total} ms against {uncached}");
    }
}

#[test]
fn a_slow_load_with_a_skipped_argument_costs_a_handful_of_queries() {
    let (scene, pool) = (Scene::new(&[1, 3_000]), Semaphore::new(100));
    scene.time.time(scene.through(&pool, 0));
    let calls = scene.time.run((0..1_000).map(|n| scene.time.after(n, scene.through(&pool, 1))));
    assert!(longest(&calls) < 2 * 3_000);
    assert!(scene.queries.count() <= 1 + 8, "{} queries", scene.queries.count());
}

#[test]
fn an_explicit_lock_timeout_keeps_it_to_one() {
    let (scene, pool) = (Scene::new(&[3_000]), Semaphore::new(1));
    assert_eq!(scene.time.run((0..100).map(|_| scene.patient(&pool))), [Some(1); 100]);
}

#[test]
fn a_second_load_that_is_refused_fails_nobody() {
    let scene = Scene::new(&[500]).limited(|limits| limits.per_second(1));
    let pool = Semaphore::new(1);
    assert_eq!(scene.time.run((0..100).map(|_| scene.limited_through(&pool))), [Ok(Some(1)); 100]);
}
