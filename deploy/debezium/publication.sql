-- Run once, after `migrate`, as the owner of the table. The server needs wal_level = logical.
-- Inserts only: the deletes of pruning are not events.
CREATE PUBLICATION showrunner_outbox FOR TABLE outbox_event WITH (publish = 'insert');
