-- The columns of osu-web's database that oneseat uses, for MySQL and MariaDB.

CREATE TABLE oauth_access_tokens (
  id VARCHAR(100) PRIMARY KEY,
  user_id INT UNSIGNED,
  client_id INT,
  scopes TEXT,
  revoked BOOL NOT NULL,
  expires_at DATETIME
);

CREATE TABLE oauth_clients (id INT UNSIGNED PRIMARY KEY, user_id INT UNSIGNED);

CREATE TABLE phpbb_users (
  user_id INT UNSIGNED PRIMARY KEY,
  username VARCHAR(255) NOT NULL,
  user_type TINYINT NOT NULL DEFAULT 0,
  user_warnings TINYINT NOT NULL DEFAULT 0,
  user_allow_pm BOOL NOT NULL DEFAULT TRUE,
  user_allow_viewonline BOOL NOT NULL DEFAULT TRUE
);

CREATE TABLE phpbb_user_group (user_id INT UNSIGNED, group_id INT UNSIGNED, PRIMARY KEY (user_id, group_id));

CREATE TABLE phpbb_zebra (
  user_id INT UNSIGNED,
  zebra_id INT UNSIGNED,
  friend BOOL NOT NULL DEFAULT FALSE,
  foe BOOL NOT NULL DEFAULT FALSE,
  PRIMARY KEY (user_id, zebra_id)
);

CREATE TABLE chat_filters (
  id SERIAL,
  `match` VARCHAR(255) NOT NULL,
  replacement VARCHAR(255) NOT NULL,
  block BOOL NOT NULL DEFAULT FALSE,
  whitespace_delimited BOOL NOT NULL DEFAULT FALSE
);

CREATE TABLE osu_builds (
  build_id INT UNSIGNED PRIMARY KEY AUTO_INCREMENT,
  version VARCHAR(40),
  hash BINARY(16),
  allow_bancho BOOL NOT NULL DEFAULT TRUE,
  stream_id TINYINT UNSIGNED,
  users INT UNSIGNED NOT NULL DEFAULT 0
);

CREATE TABLE osu_logins (user_id INT UNSIGNED NOT NULL, ip VARCHAR(100) NOT NULL, date TIMESTAMP NOT NULL DEFAULT NOW());

CREATE TABLE osu_beatmaps (
  beatmap_id INT UNSIGNED PRIMARY KEY,
  beatmapset_id INT UNSIGNED,
  checksum VARCHAR(32),
  approved TINYINT NOT NULL DEFAULT 0,
  playmode TINYINT UNSIGNED NOT NULL DEFAULT 0,
  difficultyrating FLOAT NOT NULL DEFAULT 0,
  hit_length INT UNSIGNED NOT NULL DEFAULT 0,
  diff_size FLOAT NOT NULL DEFAULT 0,
  osu_file_version TINYINT UNSIGNED NOT NULL DEFAULT 14,
  deleted_at TIMESTAMP NULL
);

CREATE TABLE bss_process_queue (queue_id INT UNSIGNED PRIMARY KEY AUTO_INCREMENT, beatmapset_id INT UNSIGNED NOT NULL);

CREATE TABLE multiplayer_rooms (
  id SERIAL,
  user_id INT UNSIGNED NOT NULL DEFAULT 0,
  channel_id INT UNSIGNED,
  name VARCHAR(100) NOT NULL,
  password VARCHAR(255),
  category ENUM('normal', 'spotlight', 'featured_artist', 'daily_challenge') NOT NULL DEFAULT 'normal',
  type ENUM('playlists', 'head_to_head', 'team_versus', 'matchmaking', 'ranked_play') NOT NULL,
  queue_mode ENUM('host_only', 'all_players', 'all_players_round_robin') NOT NULL DEFAULT 'host_only',
  status ENUM('idle', 'playing') NOT NULL DEFAULT 'idle',
  auto_start_duration SMALLINT UNSIGNED NOT NULL DEFAULT 0,
  auto_skip BOOL NOT NULL DEFAULT FALSE,
  max_participants TINYINT UNSIGNED,
  participant_count INT UNSIGNED NOT NULL DEFAULT 0,
  starts_at TIMESTAMP NOT NULL DEFAULT NOW(),
  ends_at TIMESTAMP NULL
);

CREATE TABLE multiplayer_playlist_items (
  id SERIAL,
  room_id BIGINT UNSIGNED NOT NULL,
  owner_id INT UNSIGNED NOT NULL,
  beatmap_id INT UNSIGNED NOT NULL,
  ruleset_id SMALLINT UNSIGNED NOT NULL,
  required_mods JSON,
  allowed_mods JSON,
  freestyle BOOL NOT NULL DEFAULT FALSE,
  playlist_order SMALLINT UNSIGNED,
  expired BOOL NOT NULL DEFAULT FALSE,
  played_at TIMESTAMP NULL,
  created_at TIMESTAMP NULL,
  updated_at TIMESTAMP NULL,
  KEY (room_id)
);

CREATE TABLE multiplayer_rooms_high (
  room_id BIGINT UNSIGNED,
  user_id INT UNSIGNED,
  in_room BOOL NOT NULL DEFAULT FALSE,
  total_score BIGINT UNSIGNED DEFAULT 0,
  last_score_id BIGINT UNSIGNED,
  PRIMARY KEY (room_id, user_id)
);

CREATE TABLE multiplayer_realtime_room_events (
  id SERIAL,
  room_id BIGINT UNSIGNED NOT NULL,
  event_type VARCHAR(255) NOT NULL,
  user_id INT UNSIGNED,
  playlist_item_id BIGINT UNSIGNED,
  event_detail JSON,
  created_at TIMESTAMP NULL,
  updated_at TIMESTAMP NULL,
  KEY (room_id)
);

CREATE TABLE multiplayer_score_links (
  score_id BIGINT UNSIGNED PRIMARY KEY,
  user_id INT UNSIGNED NOT NULL,
  playlist_item_id BIGINT UNSIGNED NOT NULL
);

CREATE TABLE multiplayer_scores_high (
  user_id INT UNSIGNED,
  playlist_item_id BIGINT UNSIGNED,
  score_id BIGINT UNSIGNED,
  PRIMARY KEY (user_id, playlist_item_id)
);

CREATE TABLE scores (
  id SERIAL,
  user_id INT UNSIGNED NOT NULL,
  passed BOOL NOT NULL DEFAULT FALSE,
  total_score INT UNSIGNED NOT NULL DEFAULT 0,
  build_id SMALLINT UNSIGNED,
  beatmap_id MEDIUMINT UNSIGNED NOT NULL DEFAULT 75,
  legacy_score_id BIGINT UNSIGNED,
  ended_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
  has_replay BOOL NOT NULL DEFAULT FALSE
);

CREATE TABLE score_tokens (id SERIAL, user_id INT UNSIGNED NOT NULL, score_id BIGINT, playlist_item_id BIGINT UNSIGNED);

CREATE TABLE score_process_history (score_id BIGINT PRIMARY KEY);

CREATE TABLE osu_beatmapsets (beatmapset_id INT UNSIGNED PRIMARY KEY, track_id INT, download_disabled_url TEXT);

CREATE TABLE osu_user_stats (user_id INT UNSIGNED PRIMARY KEY, rank_score FLOAT NOT NULL);
CREATE TABLE osu_user_stats_taiko LIKE osu_user_stats;
CREATE TABLE osu_user_stats_fruits LIKE osu_user_stats;
CREATE TABLE osu_user_stats_mania LIKE osu_user_stats;
CREATE TABLE osu_user_stats_mania_4k LIKE osu_user_stats;
CREATE TABLE osu_user_stats_mania_7k LIKE osu_user_stats;

CREATE TABLE matchmaking_pools (
  id INT UNSIGNED PRIMARY KEY,
  ruleset_id INT NOT NULL,
  variant_id INT NOT NULL DEFAULT 0,
  name TEXT NOT NULL,
  type VARCHAR(20) NOT NULL,
  active BOOL NOT NULL,
  use_dmr BOOL NOT NULL DEFAULT TRUE,
  rating_search_radius INT NOT NULL DEFAULT 20,
  rating_search_radius_max INT NOT NULL DEFAULT 9999,
  rating_search_radius_exp INT NOT NULL DEFAULT 15
);

CREATE TABLE matchmaking_pool_beatmaps (
  pool_id INT UNSIGNED,
  beatmap_id INT UNSIGNED,
  mods VARCHAR(255),
  rating DOUBLE NOT NULL,
  rating_sig DOUBLE NOT NULL,
  PRIMARY KEY (pool_id, beatmap_id, mods)
);

CREATE TABLE matchmaking_user_stats (
  user_id INT UNSIGNED,
  pool_id INT UNSIGNED,
  first_placements INT UNSIGNED NOT NULL DEFAULT 0,
  elo_data JSON,
  rating INT AS (ROUND(JSON_EXTRACT(elo_data, '$.approximate_posterior.mu'))) STORED,
  plays INT AS (JSON_EXTRACT(elo_data, '$.contest_count')) STORED,
  created_at TIMESTAMP NULL,
  updated_at TIMESTAMP NULL,
  PRIMARY KEY (user_id, pool_id)
);

CREATE TABLE matchmaking_user_elo_history (
  id SERIAL,
  room_id BIGINT UNSIGNED NOT NULL,
  pool_id INT UNSIGNED NOT NULL,
  user_id INT UNSIGNED NOT NULL,
  opponent_id INT UNSIGNED NOT NULL,
  result VARCHAR(4) NOT NULL,
  elo_before INT NOT NULL,
  elo_after INT NOT NULL,
  created_at TIMESTAMP NULL,
  updated_at TIMESTAMP NULL
);

CREATE TABLE matchmaking_room_events (
  id SERIAL,
  room_id BIGINT UNSIGNED NOT NULL,
  event_type TEXT NOT NULL,
  user_id INT UNSIGNED,
  playlist_item_id BIGINT,
  event_detail JSON,
  created_at TIMESTAMP NULL,
  updated_at TIMESTAMP NULL
);
