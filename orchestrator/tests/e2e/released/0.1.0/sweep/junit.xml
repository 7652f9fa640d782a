<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="backlot" tests="2" failures="1" errors="0" time="0.556">
    <testsuite name="backlot" tests="2" disabled="0" errors="0" failures="1" time="0.556" timestamp="2026-12-26T12:42:26" skipped="0">
        <properties>
            <property name="id" value="20261226-124226-ad25d5"/>
            <property name="seed" value="1389847915"/>
        </properties>
        <testcase name="order" classname="order.scenario.toml" time="0.164" file="order.scenario.toml">
        </testcase>
        <testcase name="order: nxdomain at look up shop.example #1" classname="sweep/1-silent-after-nxdomain.scenario.toml" time="0.071" file="sweep/1-silent-after-nxdomain.scenario.toml">
            <failure message="step: `stdout` did not hold: expected text that contains &quot;ordered&quot;" type="step">step: `stdout` did not hold: expected text that contains &quot;ordered&quot; (step #1)
    --&gt; order: nxdomain at look up shop.example #1:15:1
  15 | stdout = &quot;ordered&quot;
     | ^^^^^^^^^^^^^^^^^^
  expected: text that contains &quot;ordered&quot;
  actual:   (nothing)
rerun: backlot run sweep/1-silent-after-nxdomain.scenario.toml --seed 1389847915</failure>
        </testcase>
    </testsuite>
</testsuites>
