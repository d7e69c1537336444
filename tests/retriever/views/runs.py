"""What test runners and compilers print when one thing of many fails. The projects are made up.

Each case has a line that repeats, the failure, the last lines, and what a view must show.
"""

RUNS = {
    "pytest": (
        "tests/test_{w}.py::test_{w}_error_path PASSED [ 12%]",
        """=================================== FAILURES ===================================
_______________________________ test_rounds_levy _______________________________

cart = <Cart 3 items>

    def test_rounds_levy(cart):
"""
        + "        cart.add(item(price=3), quantity=2)\n" * 60
        + """>       assert cart.levy() == 1207
E       assert 1206 == 1207
E        +  where 1206 = levy()

tests/test_tax.py:41: AssertionError""",
        "=========== 1 failed, 799 passed in 3.21s ===========",
        ["test_rounds_levy", "assert 1206 == 1207", "tests/test_tax.py:41", "1 failed"],
    ),
    "unittest": (
        "test_{w} (shop.tests.Cart.test_{w}) ... ok",
        """======================================================================
FAIL: test_levy (shop.tests.Tax.test_levy)
----------------------------------------------------------------------
Traceback (most recent call last):
"""
        + '  File "/usr/lib/python3.11/unittest/mock.py", line 1375, in patched\n    return func(*args)\n'
        * 25
        + """  File "/app/shop/tests.py", line 41, in test_levy
    self.assertEqual(levy(cart), 1207)
AssertionError: 1206 != 1207
""",
        "Ran 800 tests in 1.2s\n\nFAILED (failures=1)",
        ["FAIL: test_levy", "1206 != 1207", 'tests.py", line 41', "failures=1"],
    ),
    "vitest": (
        " ✓ src/{w}.test.ts (3 tests) 4ms",
        """ FAIL  src/tax.test.ts > cart > rounds the levy
AssertionError: expected 1206 to be 1207 // Object.is equality

- Expected
+ Received

- 1207
+ 1206

 ❯ src/tax.test.ts:41:19
""",
        " Test Files  1 failed | 799 passed (800)\n   Start at  10:00:01\n   Duration  2.1s",
        ["rounds the levy", "- 1207", "+ 1206", "tax.test.ts:41:19", "1 failed"],
    ),
    "mocha": (
        "    ✔ handles {w}",
        """
  799 passing (2s)
  1 failing

  1) cart
       rounds the levy:

      AssertionError [ERR_ASSERTION]: 1206 == 1207
      + expected - actual

      -1206
      +1207

      at Context.<anonymous> (test/tax.js:41:12)
      at process.processImmediate (node:internal/timers:476:21)
""",
        "npm ERR! Test failed.",
        ["rounds the levy", "1206 == 1207", "test/tax.js:41:12", "1 failing"],
    ),
    "tap": (
        "# Subtest: {w}\nok 1 - {w}",
        """not ok 7 - rounds the levy
  ---
  duration_ms: 1.2
  type: 'test'
  location: '/app/test/tax.js:41:1'
  failureType: 'testCodeFailure'
  expected: 1207
  actual: 1206
  ...""",
        "# tests 800\n# pass 799\n# fail 1\n# cancelled 0\n# skipped 0\n# duration_ms 80",
        ["rounds the levy", "expected: 1207", "actual: 1206", "tax.js:41", "# fail 1"],
    ),
    "go": (
        "=== RUN   Test{w}\n--- PASS: Test{w} (0.00s)",
        "=== RUN   TestLevy\n    tax_test.go:41: Levy() = 1206, want 1207\n--- FAIL: TestLevy (0.00s)",
        "FAIL\nFAIL\texample.com/shop\t0.4s",
        ["TestLevy", "tax_test.go:41: Levy() = 1206, want 1207", "FAIL\texample.com/shop"],
    ),
    "go packages": (
        "ok  \texample.com/shop/{w}\t0.01s",
        "--- FAIL: TestLevy (0.00s)\n    tax_test.go:41: got 1206, want 1207\n"
        "FAIL\nFAIL\texample.com/shop/tax\t0.4s",
        "FAIL",
        ["TestLevy", "tax_test.go:41: got 1206, want 1207"],
    ),
    "cargo": (
        "test cart::{w} ... ok",
        """---- cart::rounds_levy stdout ----

thread 'cart::rounds_levy' panicked at src/tax.rs:41:9:
assertion `left == right` failed
  left: 1206
 right: 1207
""",
        "test result: FAILED. 799 passed; 1 failed; 0 ignored\n\nerror: test failed, to rerun pass `--lib`",
        ["rounds_levy", "src/tax.rs:41:9", "left: 1206", "right: 1207", "1 failed"],
    ),
    "rustc": (
        "   Compiling {w} v0.1.0",
        """error[E0308]: mismatched types
  --> src/tax.rs:41:18
   |
41 |     let n: u32 = "1207";
   |            ---   ^^^^^^ expected `u32`, found `&str`
   |            |
   |            expected due to this
""",
        "error: could not compile `shop` (lib) due to 1 previous error",
        ["E0308", "src/tax.rs:41:18", "expected `u32`, found `&str`", "could not compile"],
    ),
    "gcc": (
        "src/{w}.c:3:7: warning: unused variable '{w}' [-Wunused-variable]\n"
        "    3 |   int {w};\n      |       ^~~~",
        """src/tax.c: In function 'levy':
src/tax.c:41:10: error: 'rate' undeclared (first use in this function)
   41 |   return rate * total;
      |          ^~~~""",
        "make: *** [Makefile:12: tax.o] Error 1",
        ["src/tax.c:41:10: error: 'rate' undeclared", "return rate * total", "Error 1"],
    ),
    "tsc": (
        "Building project '/app/{w}/tsconfig.json'",
        "src/tax.ts(41,7): error TS2322: Type 'string' is not assignable to type 'number'.",
        "Found 1 error.",
        ["src/tax.ts(41,7): error TS2322", "Found 1 error"],
    ),
    "eslint": (
        "/app/src/{w}.js\n  3:7  warning  '{w}' is never used  no-unused-vars\n",
        "/app/src/tax.js\n  41:10  error  'rate' is not defined  no-undef\n",
        "✖ 800 problems (1 error, 799 warnings)",
        ["/app/src/tax.js", "41:10  error  'rate' is not defined", "1 error"],
    ),
    "maven": (
        "[INFO] Tests run: 3, Failures: 0, Errors: 0, Skipped: 0 -- in shop.{w}Test",
        """[ERROR] shop.TaxTest.roundsLevy -- Time elapsed: 0.01 s <<< FAILURE!
org.opentest4j.AssertionFailedError: expected: <1207> but was: <1206>
"""
        + "\tat org.junit.jupiter.api.AssertEquals.assertEquals(AssertEquals.java:150)\n" * 6
        + "\tat shop.TaxTest.roundsLevy(TaxTest.java:41)",
        "[ERROR] Tests run: 800, Failures: 1, Errors: 0\n[INFO] BUILD FAILURE\n"
        "[INFO] Total time: 9 s\n[INFO] ----",
        ["roundsLevy", "expected: <1207> but was: <1206>", "TaxTest.java:41", "BUILD FAILURE"],
    ),
    "rspec": (
        "  handles {w}",
        """Failures:

  1) Cart rounds the levy
     Failure/Error: expect(cart.levy).to eq(1207)

       expected: 1207
            got: 1206

       (compared using ==)
     # ./spec/tax_spec.rb:41:in `block (2 levels)'
""",
        "Finished in 1.2 seconds\n800 examples, 1 failure",
        ["rounds the levy", "expected: 1207", "got: 1206", "tax_spec.rb:41", "1 failure"],
    ),
    "dotnet": (
        "  Passed Shop.Tests.{w} [1 ms]",
        """  Failed Shop.Tests.RoundsLevy [4 ms]
  Error Message:
   Assert.Equal() Failure: Values differ
Expected: 1207
Actual:   1206
  Stack Trace:
     at Shop.Tests.RoundsLevy() in /app/TaxTests.cs:line 41""",
        "Failed!  - Failed:     1, Passed:   799, Skipped:     0",
        ["RoundsLevy", "Expected: 1207", "Actual:   1206", "TaxTests.cs:line 41", "Failed:     1"],
    ),
    "googletest": (
        "[ RUN      ] Cart.{w}\n[       OK ] Cart.{w} (0 ms)",
        """[ RUN      ] Tax.RoundsLevy
tax_test.cc:41: Failure
Expected equality of these values:
  Levy(cart)
    Which is: 1206
  1207
[  FAILED  ] Tax.RoundsLevy (0 ms)""",
        "[  PASSED  ] 799 tests.\n 1 FAILED TEST",
        ["RoundsLevy", "tax_test.cc:41", "Which is: 1206", "  1207", "1 FAILED TEST"],
    ),
    "phpunit": (
        "Test '{w}' ended",
        "There was 1 failure:\n\n1) TaxTest::testLevy\n"
        "Failed asserting that 1206 is identical to 1207.\n\n/app/TaxTest.php:41\n",
        "FAILURES!\nTests: 800, Assertions: 900, Failures: 1.",
        ["testLevy", "1206 is identical to 1207", "TaxTest.php:41", "Failures: 1"],
    ),
    "an unknown tool": (
        "copying {w} to the stage",
        "cp: cannot create '/stage/tax': Permission denied",
        "finished with exit status 1",
        ["'/stage/tax': Permission denied", "exit status 1"],
    ),
}
