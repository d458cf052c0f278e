-- The schema of tenants.c. Connect as an ordinary role: superusers skip row-level security.
CREATE TABLE invoices (
    tenant text NOT NULL DEFAULT current_setting('app.tenant') CHECK (tenant <> ''),
    amount bigint NOT NULL
);
ALTER TABLE invoices ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON invoices USING (tenant = current_setting('app.tenant'));
GRANT SELECT, INSERT ON invoices TO PUBLIC;
