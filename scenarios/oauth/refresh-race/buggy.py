from worker import load_session, run_two

run_two(load_session)
