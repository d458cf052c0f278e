-- The schema of jobs.c. To add a job: INSERT INTO jobs (input) VALUES ('hello'); NOTIFY jobs;
CREATE TABLE jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    input text NOT NULL,
    output text
);
CREATE INDEX pending_jobs ON jobs (id) WHERE output IS NULL;
