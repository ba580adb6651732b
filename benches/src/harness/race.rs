//! Times contenders in interleaved rounds, so that a slow spell of the machine hits them all.

use std::hint::black_box;
use std::time::{Duration, Instant};

use super::{cores, on_threads, overall, quantile};
use crate::report::{Figures, Who};
use crate::settings::Settings;

/// The calls made between two looks at the clock.
const CHUNK: usize = 1_024;

type Run<'a, K> = Box<dyn Fn(&[K]) + Sync + 'a>;

/// A contender: something that serves a chunk of the key stream.
pub struct Runner<'a, K> {
    who: Who,
    run: Run<'a, K>,
}

impl<'a, K: Sync> Runner<'a, K> {
    pub fn chunks(who: Who, run: impl Fn(&[K]) + Sync + 'a) -> Self {
        Self { who, run: Box::new(run) }
    }

    /// Makes one call after another. Answers are used in place, as copying one that has just been
    /// written stalls the processor.
    pub fn each<T>(who: Who, call: impl Fn(&K) -> T + Sync + 'a) -> Self {
        Self::chunks(who, move |keys| {
            for key in keys {
                black_box(&call(key));
            }
        })
    }

    /// Awaits one call after another.
    pub fn awaiting<T>(who: Who, call: impl AsyncFn(&K) -> T + Sync + 'a) -> Self {
        Self::chunks(who, move |keys| {
            pollster::block_on(async {
                for key in keys {
                    black_box(&call(key).await);
                }
            });
        })
    }

    pub fn serve(&self, keys: &[K]) {
        (self.run)(black_box(keys));
    }

    /// Nanoseconds per key on each busy core, over one turn. `place` moves on through the stream.
    fn turn(&self, stream: &[K], place: &mut usize, threads: usize, length: Duration) -> f64 {
        let chunks: Vec<&[K]> = stream.chunks(CHUNK).collect();
        let spans = on_threads(threads, |thread| {
            let first = *place + thread * chunks.len() / threads;
            let mut served = 0;
            let start = Instant::now();
            for chunk in chunks.iter().cycle().skip(first % chunks.len()) {
                self.serve(chunk);
                served += chunk.len();
                if start.elapsed() >= length {
                    break;
                }
            }
            (start..Instant::now(), served)
        });
        let (spans, served): (Vec<_>, Vec<usize>) = spans.into_iter().unzip();
        let served: usize = served.iter().sum();
        *place += served / CHUNK / threads;
        overall(spans) * threads.min(cores()) as f64 / served as f64
    }
}

/// Each runner's median time per key, in nanoseconds.
pub fn race<K: Sync>(
    settings: &Settings,
    threads: usize,
    stream: &[K],
    runners: &[Runner<'_, K>],
) -> Figures {
    let mut places = vec![0; runners.len()];
    let mut samples = vec![Vec::new(); runners.len()];
    // Round 0 warms up. Each round starts with a different runner.
    for round in 0..=settings.rounds() {
        for next in (0..runners.len()).map(|step| (round + step) % runners.len()) {
            let time = runners[next].turn(stream, &mut places[next], threads, settings.turn());
            samples[next].extend((round > 0).then_some(time));
        }
    }
    let medians = samples.iter_mut().map(|times| quantile(times, 0.5));
    runners.iter().map(|runner| runner.who).zip(medians).collect()
}
