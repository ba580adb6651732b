use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use cacheable_runtime::{Guard, ManualClock, Schedule, ScheduledJob};

use crate::support::{Calls, Gate, PATIENCE, eventually};
use crate::table::{HOUR, Table};

const MINUTE: Duration = Duration::from_secs(60);

fn every_minute(clock: &ManualClock) -> Schedule {
    Schedule::every(MINUTE).clock(clock.clone())
}

fn wait_for_runs(job: &ScheduledJob, runs: u64) {
    eventually("the job has run", || job.status().runs >= runs);
    assert_eq!(job.status().runs, runs);
}

#[test]
fn a_guard_is_built_at_once_and_rebuilt_every_period() {
    let table = Table::with(1..=3);
    let job = every_minute(&table.clock).spawn({
        let table = table.clone();
        move || table.scan(Guard::bitmap(HOUR)).finish()
    });
    wait_for_runs(&job, 1);
    table.insert_unannounced(4);
    assert_eq!(table.by_id(4), None);
    table.clock.advance(MINUTE);
    wait_for_runs(&job, 2);
    assert_eq!(table.by_id(4), Some(4));
}

#[test]
fn errors_and_panics_are_reported_and_the_job_goes_on() {
    let (clock, runs, (sender, reports)) = (ManualClock::new(), Calls::default(), mpsc::channel());
    let report = move |why: &str| {
        sender.send(why.to_owned()).unwrap();
        panic!("the report fails too");
    };
    let job = every_minute(&clock).on_failure(report).spawn(move || match runs.record() {
        1 => Err("no connection"),
        run @ 2 => panic!("in run {run}"),
        _ => Ok(()),
    });
    for (run, error) in (1..).zip([Some("no connection"), Some("panicked: in run 2"), None]) {
        wait_for_runs(&job, run);
        assert_eq!(job.status().error.as_deref(), error);
        assert_eq!(reports.try_recv().ok().as_deref(), error);
        clock.advance(MINUTE);
    }
    assert_eq!(job.status().failures, 2);
}

#[test]
fn dropping_the_handle_ends_the_thread_after_the_run_under_way() {
    let (clock, gate, (sender, runs)) = (ManualClock::new(), Gate::default(), mpsc::channel());
    let job = every_minute(&clock).spawn({
        let gate = gate.clone();
        move || sender.send(gate.pass_blocking())
    });
    gate.wait_for_arrivals(1);
    clock.advance(HOUR);
    drop(job);
    gate.open();
    assert_eq!(runs.recv_timeout(PATIENCE), Ok(1));
    assert_eq!(runs.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
}

#[test]
fn a_job_repeats_on_the_system_clock() {
    let job = Schedule::every(Duration::from_millis(2)).spawn(|| Ok::<_, String>(()));
    eventually("the job has run three times", || job.status().runs >= 3);
}

#[test]
#[should_panic = "a period of zero"]
fn a_period_of_zero_is_refused() {
    drop(Schedule::every(Duration::ZERO));
}

#[cfg(feature = "tokio")]
mod on_tokio {
    use tokio::runtime::Handle;

    use super::*;

    fn passing(gate: &Gate, clock: &ManualClock) -> ScheduledJob {
        let gate = gate.clone();
        every_minute(clock).spawn_async(move || {
            let gate = gate.clone();
            async move {
                assert_ne!(gate.pass().await, 2, "the second run panics");
                Ok::<_, String>(())
            }
        })
    }

    async fn let_it_run() {
        for _ in 0..8 {
            tokio::task::yield_now().await;
        }
    }

    #[tokio::test]
    async fn runs_come_on_time_and_missed_ones_are_not_made_up() {
        let clock = ManualClock::new();
        let job = passing(&Gate::opened(), &clock);
        for (seconds, runs) in [(0, 1), (59, 1), (1, 2), (3600, 3), (59, 3), (1, 4)] {
            clock.advance(Duration::from_secs(seconds));
            let_it_run().await;
            assert_eq!(job.status().runs, runs);
        }
        assert_eq!(job.status().failures, 1);
    }

    #[tokio::test]
    async fn runs_never_overlap_and_dropping_the_handle_cancels_one() {
        let (clock, gate) = (ManualClock::new(), Gate::default());
        let job = passing(&gate, &clock);
        for _ in 0..3 {
            let_it_run().await;
            clock.advance(HOUR);
        }
        drop(job);
        let_it_run().await;
        assert_eq!((gate.arrivals(), Handle::current().metrics().num_alive_tasks()), (1, 0));
    }
}
