//! Prints the figures by tenth of the run, and judges whether they are flat.

use std::ops::Range;

use crate::faults::{FAULTS, Inflicted};
use crate::jobs::Job;
use crate::queries::Outcomes;
use crate::samples::{Figure, Sample};

/// Garbage is collected every few hundred commits, so a shorter run does not level off.
pub const LEVEL_MINUTES: u16 = 20;

/// The tenths that are compared. What grows steadily from nothing is 3.4 times as large in the second.
const EARLY: Range<usize> = 1..4;
const LATE: Range<usize> = 7..10;
const MOST_GROWTH: f64 = 1.5;

/// With a heading, and a growth that is too small to count.
const FIGURES: [(Figure, &str, f64); 8] = [
    (Figure::Keys, "Keys", 0.0),
    (Figure::SurvivorMemory, "Survivor's MB", 0.0),
    (Figure::OtherMemory, "Another's MB", 0.0),
    (Figure::Threads, "Survivor's threads", 0.0),
    (Figure::OpenFiles, "Its open files", 16.0),
    (Figure::Disk, "Largest disk, MB", 2.0),
    (Figure::Objects, "Objects", 0.0),
    (Figure::Stored, "Their MB", 2.0),
];

/// The shop keeps every order, so most of what it takes may grow as its keys do.
fn follows_state(job: Job, figure: Figure) -> bool {
    job == Job::Shop && !matches!(figure, Figure::Threads | Figure::OpenFiles)
}

/// Gives the figures that have grown too much.
pub fn print(job: Job, samples: &[Sample], queries: &[Outcomes], faults: &[Inflicted]) -> Vec<String> {
    let mean = |figure, tenths: Range<usize>| {
        let chosen = samples.iter().filter(|it| it.figure == figure && tenths.contains(&it.tenth));
        chosen.clone().map(|it| it.value).sum::<f64>() / chosen.count() as f64
    };
    let row = |cell: &dyn Fn(Figure, f64) -> f64, places: usize| {
        FIGURES.map(|(figure, _, slack)| format!("{:.places$}", cell(figure, slack))).join(" | ")
    };
    let headings = FIGURES.map(|(_, heading, _)| heading).join(" | ");
    println!("| `{job}`, means by tenth | {headings} | Faults | Answers | Queries without one |");
    println!("|{}", "---|".repeat(FIGURES.len() + 4));
    for (tenth, Outcomes { answered, unanswered }) in queries.iter().enumerate() {
        let means = row(&|figure, _| mean(figure, tenth..tenth + 1), 1);
        let faults = faults.iter().filter(|it| it.tenth == tenth).count();
        println!("| {} | {means} | {faults} | {answered} | {unanswered} |", tenth + 1);
    }

    let growth = |figure| mean(figure, LATE) / mean(figure, EARLY);
    let limit = |figure, slack: f64| {
        let state = if follows_state(job, figure) { growth(Figure::Keys).max(1.0) } else { 1.0 };
        MOST_GROWTH * state + slack / mean(figure, EARLY)
    };
    println!("| 8 to 10 over 2 to 4 | {} | | | |", row(&|figure, _| growth(figure), 2));
    println!("| At most | {} | | | |\n", row(&limit, 2));
    // A figure that was never measured is NaN, and fails too.
    let is_flat = |figure, slack| growth(figure) <= limit(figure, slack);
    let growing = FIGURES.iter().filter(|(figure, _, slack)| !is_flat(*figure, *slack));
    growing.map(|(_, heading, _)| format!("\"{heading}\" of {job}")).collect()
}

pub fn print_faults(faults: &[Inflicted]) {
    println!("| Fault | Times for each job |\n|---|---|");
    for (fault, name) in FAULTS {
        println!("| {name} | {} |", faults.iter().filter(|it| it.fault == fault).count());
    }
    println!();
}
