-- What each contract's holds of one UTC day add up to, so that checking a daily cap reads a row
-- for each contract, not for each call. A trigger keeps it, since in a rolling upgrade an older
-- ledger still writes holds.
CREATE TABLE days (
    day         date NOT NULL,
    contract    text NOT NULL REFERENCES accounts,
    settled_usd numeric NOT NULL,
    held_usd    numeric NOT NULL,
    PRIMARY KEY (day, contract)
);

CREATE FUNCTION count_hold() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    INSERT INTO days
    SELECT (made_at AT TIME ZONE 'UTC')::date, contract,
           sum(CASE WHEN state <> 'held' THEN usd ELSE 0 END),
           sum(CASE WHEN state = 'held' THEN usd ELSE 0 END)
    FROM (VALUES (NEW.made_at, NEW.contract, NEW.state, NEW.usd),
                 (OLD.made_at, OLD.contract, OLD.state, -OLD.usd))
        AS change (made_at, contract, state, usd)
    WHERE contract IS NOT NULL GROUP BY 1, 2
    ON CONFLICT (day, contract) DO UPDATE
    SET settled_usd = days.settled_usd + excluded.settled_usd,
        held_usd = days.held_usd + excluded.held_usd;
    RETURN NULL;
END $$;

-- Before the holds so far are counted: its lock keeps new ones out until this commits.
CREATE TRIGGER count_hold AFTER INSERT OR UPDATE OR DELETE ON holds
FOR EACH ROW EXECUTE FUNCTION count_hold();

INSERT INTO days
SELECT (made_at AT TIME ZONE 'UTC')::date, contract,
       sum(CASE WHEN state <> 'held' THEN usd ELSE 0 END),
       sum(CASE WHEN state = 'held' THEN usd ELSE 0 END)
FROM holds GROUP BY 1, 2;
