-- The files that each target has taken. An entry that another has replaced stays for as long as a revert may bring it back.
CREATE TABLE siltline.ledger (
    target_id  bigint NOT NULL,
    name       text COLLATE "C" NOT NULL,
    bytes      bigint NOT NULL,
    version    text NOT NULL,
    sha256     text,
    is_barrier boolean NOT NULL,
    is_copy    boolean NOT NULL,
    run_id     bigint NOT NULL,
    settled_by bigint,
    PRIMARY KEY (target_id, run_id, name)
);

ALTER TABLE siltline.runs ADD files json;

-- The run took files, and changed no row. It can be reverted, but is not in the way of an earlier run's revert.
ALTER TABLE siltline.undo ADD is_quiet boolean NOT NULL DEFAULT false;
