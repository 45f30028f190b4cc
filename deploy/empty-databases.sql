-- Replaces Watchgate's two databases with empty ones. The old ones are renamed with a timestamp. Stop Watchgate first.
\set ON_ERROR_STOP on
SELECT 'watchgate_' || at AS main, 'watchgate_gate_' || at AS gate FROM to_char(now(), 'YYYYMMDD_HH24MISS') AS at \gset
BEGIN;
ALTER DATABASE watchgate RENAME TO :"main";
ALTER DATABASE watchgate_gate RENAME TO :"gate";
COMMIT;
CREATE DATABASE watchgate OWNER watchgate;
CREATE DATABASE watchgate_gate OWNER watchgate_gate;
REVOKE ALL ON DATABASE watchgate, watchgate_gate FROM PUBLIC;
\echo The old databases are now :main and :gate
