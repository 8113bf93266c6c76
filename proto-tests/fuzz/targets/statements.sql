SELECT n, s FROM default WHERE n > 0 AND n <= 2.5 OR n = "1" ORDER BY n DESC NULLS FIRST
SELECT * FROM default WHERE n BETWEEN -1 AND $1 AND s IN [$s, null, 1]
SELECT RAW s FROM default WHERE s LIKE "a\\%" OR s < "b" AND NOT (s IS NULL)
SELECT s FROM default WHERE LOWER(s) = "ab" AND n > 1
SELECT DISTINCT a[0], a[1:], o.* FROM default WHERE ANY v IN a SATISFIES v >= 2 END LIMIT 2 OFFSET 1
SELECT s, COUNT(DISTINCT n), SUM(n), AVG(n), MIN(a) FROM default GROUP BY s LETTING c = COUNT(*) HAVING c > 0
SELECT d.n, e.s FROM default d LEFT JOIN default e ON e.n = d.n AND e.s != d.s WHERE d.n IS VALUED
SELECT v, e FROM default d JOIN default e ON KEYS d.o.k UNNEST d.a v LET w = v * 2 WHERE w % 3 = 1
SELECT d FROM default d NEST default e ON META(e).id = d.o.k
WITH w AS ([1, 2]) SELECT RAW x FROM w x UNION ALL SELECT RAW n FROM default EXCEPT SELECT RAW 2
SELECT CASE WHEN n < 0 THEN -n ELSE {"k": s || "x"} END, ARRAY v + 1 FOR v WITHIN a WHEN v > 1 END FROM default
SELECT OBJECT k: v FOR k: v IN o END, EXISTS (SELECT 1 FROM d.a x) FROM default d USE KEYS ["k0", "k7"]
INSERT INTO default (KEY, VALUE) VALUES ("new", {"n": 3, "a": [2]}) RETURNING *
UPSERT INTO default (KEY META(d).id || "x", VALUE d) SELECT d FROM default d WHERE n > 0
UPDATE default SET n = n + 1, a[0] = 2, v.b = 1 FOR v IN a END UNSET s WHERE n >= 1 RETURNING n
DELETE FROM default WHERE s > "a" RETURNING META().id
CREATE INDEX other ON default(o.k, ALL ARRAY v FOR v IN a END) WHERE s IS NOT NULL
DROP INDEX by_n ON default
SELECT * FROM system:indexes
SELECT n, RANK() OVER (PARTITION BY s ORDER BY n), LAG(n, 2, 0) OVER w, NTILE(3) OVER w FROM default WINDOW w AS (ORDER BY n)
SELECT SUM(n) OVER (ORDER BY n RANGE BETWEEN 1 PRECEDING AND 2 FOLLOWING), NTH_VALUE(s, 2) OVER (ORDER BY s ROWS 1 PRECEDING) FROM default
SELECT d.n, e.s FROM default d RIGHT OUTER JOIN default e ON e.n = d.n AND d.s > ""
SELECT s, (SELECT RAW m.d.n FROM g m) FROM default d GROUP BY s GROUP AS g HAVING ARRAY_LENGTH(g) > 0
MERGE INTO default t USING ["k0", "new"] k ON KEY k WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT {"s": k} RETURNING *
MERGE INTO default t USING [1, 2.5, 3] v ON t.n = v LET w = v * 2 WHEN MATCHED THEN UPDATE SET t.s = w WHERE v = 1 WHEN MATCHED THEN DELETE WHERE v > 1 WHEN NOT MATCHED THEN INSERT (KEY "new", VALUE {"n": w})
UPDATE default d LET m = n SET v.b = m FOR v WITHIN d WHEN IS_OBJECT(v) END, d.["S"]i = "b" UNSET `A`i RETURNING m
DELETE FROM default LET m = n WHERE m > 0 OFFSET 1 LIMIT 1
INSERT INTO default (KEY k, OPTIONS {"expiration": 5}) SELECT "new" AS k
PREPARE SELECT s FROM default WHERE n = $1 LIMIT $1
PREPARE FORCE p AS DELETE FROM $s
EXECUTE "[U0VMRUNUIFJBVyAkMQ]"
