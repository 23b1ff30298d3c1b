-- The files that each target has taken. An entry that another has replaced stays for as long as a revert may bring it back.
CREATE TABLE siltline.ledger (
    target_id  bigint NOT NULL,
    name       text COLLATE "C" NOT NULL,
    bytes      bigint NOT NULL,
    version    text NOT NULL,
    sha256     text,
    run_id     bigint NOT NULL,
    settled_by bigint,
    PRIMARY KEY (target_id, run_id, name)
);

ALTER TABLE siltline.runs ADD files json;
