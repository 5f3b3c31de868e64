//! The best-rated movies, from a live view that joins ratings with titles. A user's latest rating of a movie counts.
//!
//! `movie_ratings RATINGS TITLES` reads `user<TAB>movie<TAB>rating<TAB>unix time` and `movie|title|…`.
//! With `--serve`, `/drpc/similar/MOVIE` gives the ten movies that its fans most often like too.

use std::process::ExitCode;

use anyhow::{Context, bail};
use leister::cli::{FileFlags, Program, parse_lines};
use leister::prelude::*;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/samples");

type User = u64;
type Movie = u64;

fn parse_rating(line: &str) -> anyhow::Result<((User, Movie), (u64, u8))> {
    let separator =
        ['\t', ';', ',', '|'].into_iter().find(|&separator| line.contains(separator)).unwrap_or(' ');
    let fields: Vec<&str> = line.split(separator).map(|field| field.trim().trim_matches('"')).collect();
    let [user, movie, rating, time] = fields[..] else {
        bail!("it needs four fields: user, movie, rating and time")
    };
    let number =
        |field: &str, name| field.parse::<u64>().with_context(|| format!("its {name} is not a whole number"));
    let key = (number(user, "user")?, number(movie, "movie")?);
    Ok((
        key,
        (number(time, "unix time")?, number(rating, "rating")?.try_into().context("its rating is over 255")?),
    ))
}

fn parse_title(line: &str) -> anyhow::Result<(Movie, String)> {
    let mut fields = line.split('|').map(str::trim);
    let (Some(movie), Some(title)) = (fields.next(), fields.next()) else {
        bail!("it needs a movie, `|` and a title")
    };
    Ok((movie.parse().context("its movie is not a whole number")?, title.replace(char::is_control, " ")))
}

fn main() -> anyhow::Result<ExitCode> {
    let flags = FileFlags::parse();
    let [ratings, titles] = match &flags.files[..] {
        [] => ["ratings.tsv", "titles.txt"].map(|name| std::path::Path::new(SAMPLES).join(name)),
        [ratings, titles] => [ratings.clone(), titles.clone()],
        _ => bail!("give two files: RATINGS TITLES"),
    }
    .map(|path| flags.adjust(FileSpout::lines(path)));

    let topology = Topology::new("movie_ratings");
    let (ratings, bad_ratings) = parse_lines(&topology, "ratings", ratings, parse_rating);
    let (titles, bad_titles) = parse_lines(&topology, "titles", titles, parse_title);
    let latest = fold((0, 0), |held: &mut (u64, u8), (time, rating)| {
        if time >= held.0 {
            *held = (time, rating);
        }
    });
    let ratings = ratings.group_by_key().persistent_aggregate("ratings", Opaque::with_log(), latest);
    let last = fold(String::new(), |held, title| *held = title);
    let titles = titles.group_by_key().persistent_aggregate("titles", Opaque::with_log(), last);

    let ratings = ratings.view().map(|_, (_, rating)| rating);
    let by_movie = ratings.clone().regroup(|(_, movie), rating| (movie, rating));
    let totals = by_movie.clone().sum().join(by_movie.count());
    let best = totals
        .filter(|_, &(sum, count)| count >= 10 && sum > 4 * count)
        .join(titles.view())
        .materialize("best");

    // Pairs of movies grow with the square of a user's ratings, so they are counted for each request.
    let liked = ratings.filter(|_, &rating| rating >= 4).regroup(|(user, movie), _| (user, movie));
    let list = |_: &u64, ids: &[&u64]| ids.iter().map(|&&id| id).collect::<Vec<_>>();
    let fans = liked.clone().regroup(|user, movie| (movie, user)).reduce(list).materialize("fans");
    let likes = liked.reduce(list).materialize("likes");
    topology.new_function("similar", |movie: Stream<Movie>| {
        movie
            .state_query(&fans, MapGet)
            .flat_map(|(movie, fans)| fans.into_iter().flatten().map(move |fan| (movie, fan)))
            .state_query_by(&likes, |&(_, fan)| fan)
            .flat_map(|((movie, _), likes)| likes.into_iter().flatten().filter(move |&other| other != movie))
            .group_by(|&other| other)
            .aggregate(Count)
            .state_query_by(&titles, |&(other, _)| other)
            .map(|((other, shared_fans), title)| (other, title, shared_fans))
            .first_n(10, |a, b| (b.2, a.0).cmp(&(a.2, b.0)))
    });

    Program::new(&flags, topology).report(bad_ratings.merge(bad_titles)).run_and_print(|client, out| {
        let best = client.scan(&best).wait()?.value.into_iter();
        let mut rows: Vec<_> = best.map(|(_, (totals, title))| (title, totals)).collect();
        rows.sort();
        Ok(rows.iter().try_for_each(|(title, (sum, count))| writeln!(out, "{title}\t{sum}\t{count}"))?)
    })
}
