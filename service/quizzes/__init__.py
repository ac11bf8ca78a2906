"""Drawing quizzes, and turning their answers into risk and regret."""
