-- From when a load of the job reads everything, for a job that is reconciled by default.
ALTER TABLE siltline.jobs ADD reconcile_due_at timestamptz;
