-- Who is signed in to the dashboard. A session is known by the digest of its cookie.
CREATE TABLE siltline.sessions (
    digest     bytea PRIMARY KEY,
    token      bytea NOT NULL REFERENCES siltline.tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);
