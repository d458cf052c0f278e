-- The schema of tickets.c.
CREATE TABLE tickets (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
