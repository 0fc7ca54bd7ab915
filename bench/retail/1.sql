-- Analysts' queries over TPC-DS data, which has skew, NULLs and long text. They are not the TPC-DS queries.

-- Q1 revenue by category and year
select d_year, i_category, sum(ss_ext_sales_price) from store_sales, date_dim, item
where ss_sold_date_sk = d_date_sk and ss_item_sk = i_item_sk group by d_year, i_category order by 1, 2;

-- Q2 return rate by class
select i_class, count(*), count(sr_ticket_number), sum(sr_return_amt)
from store_sales join item on ss_item_sk = i_item_sk
  left join store_returns on sr_item_sk = ss_item_sk and sr_ticket_number = ss_ticket_number
group by i_class order by 1;

-- Q3 best customers, with their details
select c_customer_id, c_first_name, c_last_name, c_email_address, ca_city, sum(ss_net_paid) paid
from store_sales, customer, customer_address where ss_customer_sk = c_customer_sk and c_current_addr_sk = ca_address_sk
group by c_customer_id, c_first_name, c_last_name, c_email_address, ca_city
order by paid desc nulls last, c_customer_id fetch first 50 rows only;

-- Q4 basket sizes
select lines, count(*), sum(paid) from (
  select count(*) lines, sum(ss_net_paid) paid from store_sales group by ss_ticket_number)
group by lines order by lines;

-- Q5 three channels by month
select d_year, d_moy, channel, sum(paid) from (
  select 'store' channel, ss_sold_date_sk sold, ss_net_paid paid from store_sales
  union all select 'catalog', cs_sold_date_sk, cs_net_paid from catalog_sales
  union all select 'web', ws_sold_date_sk, ws_net_paid from web_sales) s, date_dim
where sold = d_date_sk and d_year = 2001 group by d_year, d_moy, channel order by 1, 2, 3;

-- Q6 active customers by month
select d_year, d_moy, count(distinct ss_customer_sk) from store_sales, date_dim
where ss_sold_date_sk = d_date_sk group by d_year, d_moy order by 1, 2;

-- Q7 customers of the web alone
select count(*) from customer
where exists (select 1 from web_sales where ws_bill_customer_sk = c_customer_sk)
  and not exists (select 1 from store_sales where ss_customer_sk = c_customer_sk);

-- Q8 growth on the year before
with yearly as (
  select i_brand, d_year, sum(ss_net_paid) paid from store_sales, item, date_dim
  where ss_item_sk = i_item_sk and ss_sold_date_sk = d_date_sk group by i_brand, d_year)
select a.i_brand, a.paid - b.paid growth from yearly a, yearly b
where a.i_brand = b.i_brand and a.d_year = 2002 and b.d_year = 2001 order by growth desc nulls last, 1 fetch first 20 rows only;

-- Q9 cohorts
with firsts as (
  select ss_customer_sk who, min(d_year) cohort from store_sales, date_dim where ss_sold_date_sk = d_date_sk
  group by ss_customer_sk)
select cohort, d_year, count(distinct who), sum(ss_net_paid) from firsts, store_sales, date_dim
where who = ss_customer_sk and ss_sold_date_sk = d_date_sk group by cohort, d_year order by 1, 2;

-- Q10 weekdays as columns
select s_store_name,
  sum(case when d_day_name = 'Monday' then ss_sales_price end), sum(case when d_day_name = 'Friday' then ss_sales_price end),
  sum(case when d_day_name in ('Saturday', 'Sunday') then ss_sales_price end)
from store_sales, date_dim, store where ss_sold_date_sk = d_date_sk and ss_store_sk = s_store_sk
group by s_store_name order by 1;

-- Q11 items bought together
select a.ss_item_sk, b.ss_item_sk, count(*) times from store_sales a, store_sales b, item
where a.ss_ticket_number = b.ss_ticket_number and a.ss_item_sk < b.ss_item_sk and a.ss_item_sk = i_item_sk
  and i_class = 'classical'
group by a.ss_item_sk, b.ss_item_sk order by times desc, 1, 2 fetch first 20 rows only;

-- Q12 stock by warehouse and month
select w_warehouse_name, d_moy, avg(inv_quantity_on_hand), min(inv_quantity_on_hand), count(*)
from inventory, warehouse, date_dim
where inv_warehouse_sk = w_warehouse_sk and inv_date_sk = d_date_sk and d_year = 2000
group by w_warehouse_name, d_moy order by 1, 2;

-- Q13 lines above their item's average
select count(*), sum(cs_ext_discount_amt) from catalog_sales a
where cs_ext_discount_amt > (select 1.3 * avg(cs_ext_discount_amt) from catalog_sales b where b.cs_item_sk = a.cs_item_sk);

-- Q14 demographics
select cd_gender, cd_education_status, hd_buy_potential, count(*), avg(ss_quantity), sum(ss_coupon_amt)
from store_sales, customer_demographics, household_demographics
where ss_cdemo_sk = cd_demo_sk and ss_hdemo_sk = hd_demo_sk
group by cd_gender, cd_education_status, hd_buy_potential order by 1, 2, 3;

-- Q15 search in descriptions
select i_category, sum(ws_quantity) from web_sales, item
where ws_item_sk = i_item_sk and (lower(i_item_desc) like '%important%' or i_item_desc like '%children%')
group by i_category order by 1;

-- Q16 top items of each store
select * from (
  select ss_store_sk, ss_item_sk, sum(ss_net_profit) profit,
    rank() over (partition by ss_store_sk order by sum(ss_net_profit) desc nulls last, ss_item_sk) place
  from store_sales group by ss_store_sk, ss_item_sk)
where place <= 3 order by 1, 4;

-- Q17 weekly moving total
select d_date, sum(sum(ss_net_paid)) over (order by d_date rows 6 preceding) from store_sales, date_dim
where ss_sold_date_sk = d_date_sk group by d_date order by 1;

-- Q18 shipping delays in bands
select case when cs_ship_date_sk - cs_sold_date_sk <= 30 then 'month' when cs_ship_date_sk - cs_sold_date_sk <= 60
  then 'two months' else 'later' end band, cs_ship_mode_sk, count(*) from catalog_sales
group by case when cs_ship_date_sk - cs_sold_date_sk <= 30 then 'month' when cs_ship_date_sk - cs_sold_date_sk <= 60
  then 'two months' else 'later' end, cs_ship_mode_sk order by 1, 2;

-- Q19 rollup of profit
select i_category, i_class, s_state, sum(ss_net_profit) from store_sales, item, store
where ss_item_sk = i_item_sk and ss_store_sk = s_store_sk and i_class is not null and i_category is not null
group by rollup (i_category, i_class, s_state) order by 1, 2, 3, 4;

-- Q20 bought away from home
select count(*), sum(ss_net_paid) from store_sales, customer, customer_address home, customer_address away
where ss_customer_sk = c_customer_sk and c_current_addr_sk = home.ca_address_sk and ss_addr_sk = away.ca_address_sk
  and home.ca_city <> away.ca_city;

-- Q21 NULL profile
select count(*), count(ss_customer_sk), count(ss_promo_sk), count(ss_store_sk), min(ss_net_profit), max(ss_net_profit),
  sum(coalesce(ss_coupon_amt, 0)) from store_sales;

-- Q22 deciles of spending
select decile, count(*), min(paid), max(paid) from (
  select paid, ntile(10) over (order by paid, who) decile from (
    select ss_customer_sk who, sum(ss_net_paid) paid from store_sales where ss_net_paid > 0 group by ss_customer_sk))
group by decile order by 1;

-- Q23 days between visits
select gap, count(*) from (
  select sold - lag(sold) over (partition by who order by sold) gap from (
    select distinct ss_customer_sk who, ss_sold_date_sk sold from store_sales where ss_sold_date_sk is not null))
where gap < 30 group by gap order by 1;

-- Q24 two channels compared
select count(*), count(a.who), count(b.who), sum(coalesce(a.paid, 0) - coalesce(b.paid, 0)) from
  (select ws_bill_customer_sk who, ws_item_sk what, sum(ws_net_paid) paid from web_sales group by ws_bill_customer_sk, ws_item_sk) a
  full join
  (select cs_bill_customer_sk who, cs_item_sk what, sum(cs_net_paid) paid from catalog_sales
   group by cs_bill_customer_sk, cs_item_sk) b on a.who = b.who and a.what = b.what;

-- Q25 mail domains
select substr(c_email_address, length(c_email_address) - 2) ending, count(*), sum(cs_net_paid) from customer, catalog_sales
where c_customer_sk = cs_bill_customer_sk group by substr(c_email_address, length(c_email_address) - 2) order by 1;

-- Q26 alternatives across tables
select count(*), sum(ss_quantity) from store_sales, customer_demographics, customer_address
where ss_cdemo_sk = cd_demo_sk and ss_addr_sk = ca_address_sk and (
  cd_marital_status = 'M' and ca_state in ('TX', 'OH') and ss_sales_price between 50 and 100
  or cd_marital_status = 'S' and ca_state in ('VA', 'KY') and ss_sales_price < 50);

-- Q27 sold while nearly out of stock
select count(*), sum(cs_quantity) from catalog_sales, inventory, date_dim
where cs_item_sk = inv_item_sk and cs_warehouse_sk = inv_warehouse_sk and cs_sold_date_sk = inv_date_sk
  and inv_date_sk = d_date_sk and d_year = 1999 and inv_quantity_on_hand < cs_quantity;

-- Q28 latest purchase of each customer
select count(*), sum(ss_net_paid) from (
  select ss_net_paid, row_number() over (partition by ss_customer_sk order by ss_ticket_number desc, ss_item_sk) place
  from store_sales)
where place = 1;

-- Q29 names in both channels
select count(*) from (
  select c_last_name, c_first_name from customer, web_sales where c_customer_sk = ws_bill_customer_sk
  intersect select c_last_name, c_first_name from customer, catalog_sales where c_customer_sk = cs_bill_customer_sk);

-- Q30 one customer's history
select d_date, i_product_name, i_item_desc, ss_quantity, ss_net_paid from store_sales, item, date_dim, customer
where ss_item_sk = i_item_sk and ss_sold_date_sk = d_date_sk and ss_customer_sk = c_customer_sk
  and c_customer_id = 'AAAAAAAAKJDAAAAA' order by ss_ticket_number, ss_item_sk;
