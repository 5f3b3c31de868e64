//! Each store, saved to a folder and restored from it.

use std::path::{Path, PathBuf};

use leister::Config;

pub trait Place {
    const NAME: &str;

    /// Opens what the folder holds, or an empty store.
    fn open(folder: &Path) -> Self;
    fn config(&self) -> Config;
    fn save(self);
}

pub struct Embedded(PathBuf);

impl Place for Embedded {
    const NAME: &str = "embedded";

    fn open(folder: &Path) -> Self {
        Self(folder.join("data"))
    }

    fn config(&self) -> Config {
        Config::new().data_dir(&self.0)
    }

    fn save(self) {}
}

/// The cache is in memory, so the objects are all that is kept.
#[cfg(feature = "checkpoints")]
pub struct InCheckpoints(PathBuf);

#[cfg(feature = "checkpoints")]
impl Place for InCheckpoints {
    const NAME: &str = "checkpoints";

    fn open(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    fn config(&self) -> Config {
        Config::new().checkpoints(self.0.join("kept").to_str().unwrap())
    }

    fn save(self) {}
}

/// Another place, whose job moves to checkpoints.
#[cfg(feature = "checkpoints")]
pub struct Moved<P>(P, InCheckpoints);

#[cfg(feature = "checkpoints")]
impl<P: Place> Place for Moved<P> {
    const NAME: &str = P::NAME;

    fn open(folder: &Path) -> Self {
        Self(P::open(folder), InCheckpoints::open(folder))
    }

    fn config(&self) -> Config {
        self.0.config().checkpoints(self.1.0.join("kept").to_str().unwrap())
    }

    fn save(self) {}
}

#[cfg(feature = "redis")]
pub struct InRedis(test_redis::Redis, PathBuf);

#[cfg(feature = "redis")]
impl Place for InRedis {
    const NAME: &str = "redis";

    fn open(folder: &Path) -> Self {
        let mut redis = test_redis::Redis::with_options("");
        let dump = folder.join("dump.rdb");
        if dump.exists() {
            redis.crash();
            std::fs::write(redis.server.path("dump.rdb"), std::fs::read(&dump).unwrap()).unwrap();
            redis.resume();
        }
        Self(redis, dump)
    }

    fn config(&self) -> Config {
        Config::new().store(leister::store::RedisStore::new(self.0.url()).unwrap())
    }

    fn save(self) {
        assert_eq!(self.0.cli(&["SAVE"]), "OK");
        std::fs::copy(self.0.server.path("dump.rdb"), &self.1).unwrap();
    }
}

#[cfg(feature = "postgres")]
pub struct InPostgres(test_postgres::Postgres, PathBuf);

#[cfg(feature = "postgres")]
impl Place for InPostgres {
    const NAME: &str = "postgres";

    fn open(folder: &Path) -> Self {
        let postgres = test_postgres::Postgres::start();
        let dump = folder.join("dump.sql");
        if dump.exists() {
            postgres.sql(&std::fs::read_to_string(&dump).unwrap());
        }
        Self(postgres, dump)
    }

    fn config(&self) -> Config {
        Config::new().store(leister::store::PostgresStore::new(self.0.url()).unwrap())
    }

    fn save(self) {
        std::fs::write(&self.1, self.0.dump()).unwrap();
    }
}
