CREATE TABLE jobserver_format (format INTEGER NOT NULL);
CREATE TABLE jobserver_holders (id BIGINT PRIMARY KEY, beat BIGINT NOT NULL, alive BOOLEAN NOT NULL);
CREATE TABLE jobserver_saves (
    room TEXT PRIMARY KEY NOT NULL, kind TEXT NOT NULL, revision BIGINT NOT NULL, holder BIGINT, wake_at BIGINT,
    saved_at BIGINT NOT NULL, version BIGINT NOT NULL, save BYTEA NOT NULL
);
CREATE INDEX jobserver_saves_due ON jobserver_saves (wake_at, room) WHERE wake_at IS NOT NULL;
CREATE INDEX jobserver_saves_held ON jobserver_saves (holder) WHERE holder IS NOT NULL;
CREATE TABLE jobserver_posts (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, room TEXT NOT NULL, kind TEXT NOT NULL, post BYTEA NOT NULL);
CREATE INDEX jobserver_posts_room ON jobserver_posts (room, id);
CREATE TABLE jobserver_members (room TEXT NOT NULL, member TEXT NOT NULL, PRIMARY KEY (room, member));
CREATE INDEX jobserver_members_member ON jobserver_members (member);
INSERT INTO jobserver_format VALUES (2);
