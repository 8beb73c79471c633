-- Sensors on many hosts send to an address that the switches answer for.
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '10.0.0.250:9877' VIRTUAL;
-- Logs go to a real collector, on h64.
CREATE SOURCE LOG (line INT) FORMAT EVNT AT '10.0.0.64:9000';

CREATE STREAM changes AT '10.0.0.64:9001';
CREATE STREAM batches AT '10.0.0.64:9002';
CREATE STREAM totals AT '10.0.0.64:9003';
CREATE STREAM alerts AT '10.0.0.64:9004';

-- These keep their state at the switch where a sensor's events enter.
INSERT INTO changes SELECT * FROM TEMP QUALIFY changed(celsius, 2) OVER (PARTITION BY sensor);
INSERT INTO batches SELECT sensor, max(celsius) AS peak FROM TEMP
    GROUP BY sensor, TUMBLE(20 EVENTS);
DROP FROM LOG QUALIFY row_number() OVER (PARTITION BY sender) % 10 != 0;

-- These span the switches.
INSERT INTO totals SELECT count(*) AS n, max(celsius) AS peak FROM TEMP
    GROUP BY TUMBLE(1 SECOND) ACROSS SWITCHES WITH (wait = 5 SECONDS);
INSERT INTO alerts MONITOR avg(celsius) > 30 FROM TEMP PARTITION BY sensor;
