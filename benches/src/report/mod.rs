//! A row of results, and how it is judged.

pub mod chart;
pub mod table;

/// Whose figure it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Who {
    Ours,
    Cached,
    QuickCache,
    Moka,
    /// Anything else to compare with, such as a plain hit of our own.
    Other(&'static str),
}

impl Who {
    pub const PLAIN: Self = Self::Other("plain hit");
    pub const UNCACHED: Self = Self::Other("no cache");
    pub const LIBRARIES: [Self; 4] = [Self::Ours, Self::Cached, Self::QuickCache, Self::Moka];

    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "cacheable",
            Self::Cached => "cached",
            Self::QuickCache => "quick_cache",
            Self::Moka => "moka",
            Self::Other(name) => name,
        }
    }
}

/// A library that was measured in several set-ups has several figures, and the best one counts.
pub type Figures = Vec<(Who, f64)>;

/// Less is better, except for a hit ratio.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    /// Infinity stands for a call that never returned.
    Nanos,
    Bytes,
    Count,
    Percent,
    HitRatio,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The row is only for information.
    None,
    /// At least this many times as good as the best of the others.
    Ahead(f64),
    /// At most this multiple of that one's figure.
    Within(f64, Who),
    /// A hit ratio no more than this many points below the best of the others.
    Points(f64),
    /// This figure, or a better one.
    Reach(f64),
}

pub struct Row {
    pub work: String,
    pub unit: Unit,
    pub target: Target,
    pub figures: Figures,
    pub charted: bool,
}

impl Row {
    pub fn new(work: impl Into<String>, unit: Unit, figures: Figures, target: Target) -> Self {
        Self { work: work.into(), unit, target, figures, charted: false }
    }

    /// A row with no peer, and a fixed limit.
    pub fn at_most(work: impl Into<String>, unit: Unit, ours: f64, limit: f64) -> Self {
        Self::new(work, unit, vec![(Who::Ours, ours)], Target::Reach(limit))
    }

    pub fn charted(self) -> Self {
        Self { charted: true, ..self }
    }

    /// Puts figures in order from best to worst.
    fn cost(&self, figure: f64) -> f64 {
        if self.unit == Unit::HitRatio { -figure } else { figure }
    }

    fn best(&self, among: impl Fn(Who) -> bool) -> Option<(Who, f64)> {
        let figures = self.figures.iter().copied().filter(|(who, _)| among(*who));
        figures.min_by(|a, b| self.cost(a.1).total_cmp(&self.cost(b.1)))
    }

    fn figure(&self, of: Who) -> Option<f64> {
        self.best(|who| who == of).map(|(_, figure)| figure)
    }

    fn ours(&self) -> f64 {
        self.figure(Who::Ours).expect("every row measures this library")
    }

    fn best_other(&self) -> Option<f64> {
        self.best(|who| who != Who::Ours).map(|(_, figure)| figure)
    }

    /// How many times as good as the best of the others we are, where that has a meaning.
    fn ratio(&self) -> Option<f64> {
        let (ours, other) = (self.ours(), self.best_other()?);
        let ratio = if self.unit == Unit::HitRatio { ours / other } else { other / ours };
        ratio.is_normal().then_some(ratio)
    }

    fn is_met(&self) -> Option<bool> {
        let bar = match self.target {
            Target::None => return None,
            Target::Ahead(times) => self.best_other()? / times,
            Target::Within(times, who) => self.figure(who)? * times,
            Target::Points(points) => self.best_other()? - points,
            Target::Reach(figure) => figure,
        };
        Some(self.cost(self.ours()) <= self.cost(bar))
    }
}
