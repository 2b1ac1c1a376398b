/* Slots are fair and bounded, charges add up, and a job that is not wanted stops. */
#include <sched.h>
#include <unistd.h>

#include "kernels/base/job.h"
#include "tests/support/support.h"

#define WORKERS 6
#define SLOTS 2
#define ROUNDS 5 /* of slots, that each worker must get */

static struct slots slots;
static struct scheduler scheduler = {.slots = &slots, .memory_limit = 1000};
static struct error error;

static bool says_yes(void *context, struct error *unused)
{
    (void)context;
    (void)unused;
    return true;
}

static atomic_uint computing, most_computing, finished;

/* Nobody ends until all have had their slots, so this would hang if one could be passed over. */
static void *work_long(void *unused)
{
    struct job job = {.scheduler = &scheduler, .is_wanted = says_yes};
    struct error ignored;
    unsigned rounds = 0;
    job_enter(&job);
    for (double last_slot = 0; finished < WORKERS && job_poll(&ignored);) {
        if (!job.has_slot)
            continue;
        const unsigned now = ++computing;
        if (now > most_computing)
            most_computing = now;
        sched_yield();
        computing--;
        if (job.slot_acquired_at != last_slot && ++rounds == ROUNDS)
            finished++;
        last_slot = job.slot_acquired_at;
    }
    job_leave();
    return unused;
}

static void long_jobs_share_the_slots(void **state)
{
    (void)state;
    pthread_t threads[WORKERS];
    slots_init(&slots, SLOTS);
    alarm(120);
    for (size_t k = 0; k < WORKERS; k++)
        assert_int_equal(pthread_create(&threads[k], NULL, work_long, NULL), 0);
    for (size_t k = 0; k < WORKERS; k++)
        pthread_join(threads[k], NULL);
    assert_in_range(most_computing, 1, SLOTS);
    assert_int_equal(slots.free, SLOTS);
    assert_int_equal(scheduler.slots_requested, scheduler.slots_released);
    assert_true(scheduler.slots_released >= (uint64_t)WORKERS * ROUNDS);
}

static bool says_no(void *asked, struct error *why)
{
    ++*(int *)asked;
    return fail(why, STATUS_BUSY, "gone");
}

static void an_unwanted_job_stops_and_stays_stopped(void **state)
{
    (void)state;
    int asked = 0;
    struct job job = {.scheduler = &scheduler, .is_wanted = says_no, .context = &asked};
    slots_init(&slots, 1);
    job_enter(&job);
    while (job_poll(&error)) {
    }
    assert_string_equal(error.detail, "gone");
    assert_false(job_poll(&error) || job_is_wanted(&error));
    job_leave();
    assert_int_equal(asked, 1);
    assert_int_equal(slots.free, 1);
    assert_true(job_poll(&error)); /* with no job */
}

static void charges_share_one_limit(void **state)
{
    (void)state;
    struct job first = {.scheduler = &scheduler}, second = first;
    job_enter(&first);
    assert_true(job_charge(700, &error));
    assert_false(job_charge(301, &error));
    assert_int_equal(error.status, STATUS_TOO_LARGE);
    job_refund(100);
    job_leave();

    job_enter(&second);
    assert_false(job_charge(401, &error));
    assert_int_equal(error.status, STATUS_BUSY);
    assert_true(job_charge(400, &error));
    job_refund(5000);
    job_leave();
    assert_int_equal(scheduler.memory_used, 600);
    job_finish(&first);
    job_finish(&second);
    assert_int_equal(scheduler.memory_used, 0);
}

static void the_headroom_is_kept_for_replies_that_have_begun(void **state)
{
    (void)state;
    struct job first = {.scheduler = &scheduler}, second = first;
    scheduler.memory_headroom = 100;
    job_enter(&first);
    assert_true(job_charge(950, &error)); /* alone, a job may have it all */
    job_refund(100);
    job_leave();

    job_enter(&second);
    assert_false(job_charge(51, &error));
    assert_int_equal(error.status, STATUS_BUSY);
    second.is_replying = true;
    assert_false(job_charge(151, &error));
    assert_true(job_charge(150, &error));
    job_leave();
    job_finish(&first);
    job_finish(&second);
    scheduler.memory_headroom = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_jobs_share_the_slots),
        cmocka_unit_test(an_unwanted_job_stops_and_stays_stopped),
        cmocka_unit_test(charges_share_one_limit),
        cmocka_unit_test(the_headroom_is_kept_for_replies_that_have_begun),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
