-- The schema of guestbook.c.
CREATE TABLE guestbook (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, entry text NOT NULL);
