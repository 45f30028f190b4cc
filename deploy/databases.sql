-- Creates the two databases, each closed to the other's user.
-- Usage: psql -v main_password=… -v gate_password=… -f databases.sql
CREATE ROLE watchgate LOGIN PASSWORD :'main_password';
CREATE ROLE watchgate_gate LOGIN PASSWORD :'gate_password';
CREATE DATABASE watchgate OWNER watchgate;
CREATE DATABASE watchgate_gate OWNER watchgate_gate;
REVOKE ALL ON DATABASE watchgate, watchgate_gate FROM PUBLIC;
