-- Erased keys, and the requests that wait to erase some.

CREATE TABLE siltline.erasure_secret (
    secret bytea PRIMARY KEY,
    seed   bigint NOT NULL
);

INSERT INTO siltline.erasure_secret
VALUES (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), uuid_hash_extended(gen_random_uuid(), 0));

-- Keys that were erased alike. They bind the job, whichever table it loads, and each target that they have met,
-- whichever job loads it.
CREATE TABLE siltline.erasures (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job        text REFERENCES siltline.jobs ON UPDATE CASCADE ON DELETE SET NULL,
    target_ids bigint[] NOT NULL,
    extent     jsonb NOT NULL
);

-- `hint` is a short hash that is quick to work out, so that a load needs the digest only of the few keys that meet one.
CREATE TABLE siltline.erased_keys (
    erasure_id bigint,
    hint       integer,
    digest     bytea,
    PRIMARY KEY (erasure_id, hint, digest)
);

CREATE FUNCTION siltline.key_hint(key text, seed bigint) RETURNS integer IMMUTABLE PARALLEL SAFE
RETURN (hashtextextended(key COLLATE "C", seed) >> 32)::integer;

CREATE FUNCTION siltline.key_digest(key text, secret bytea) RETURNS bytea STABLE PARALLEL SAFE
RETURN sha256(secret || convert_to(key, 'UTF8'));

-- The only place where the keys stand in the clear, and only until their run has ended.
CREATE TABLE siltline.erasure_requests (
    run_id  bigint PRIMARY KEY REFERENCES siltline.runs ON DELETE CASCADE,
    keys    jsonb NOT NULL,
    columns text[]
);

CREATE FUNCTION siltline.forget_erasure_request() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM siltline.erasure_requests WHERE run_id = NEW.id;
    RETURN NULL;
END
$$;

CREATE TRIGGER forget_erasure_request AFTER UPDATE OF status ON siltline.runs
    FOR EACH ROW WHEN (NEW.finished_at IS NOT NULL AND NEW.request ->> 'mode' IN ('erase', 'unerase'))
    EXECUTE FUNCTION siltline.forget_erasure_request();

ALTER TABLE siltline.runs ADD erased json;
